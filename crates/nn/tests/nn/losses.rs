//! Each loss against PyTorch.

use tercet::{DType, Result, Tensor, Var};
use tercet_nn::loss::{self, Reduction};

use crate::devices::devices;
use crate::fixture::Fixture;
use crate::{cpu, refusal};

#[test]
fn losses_match_pytorch() -> Result<()> {
    type Loss = fn(&Tensor, &Tensor, Reduction) -> Result<Tensor>;
    let cases: [(&str, Loss, Reduction); 8] = [
        ("mse", loss::mse, Reduction::Mean),
        ("l1", loss::l1, Reduction::Sum),
        ("huber", |x, y, reduction| loss::huber(x, y, 1.5, reduction), Reduction::None),
        ("binary_cross_entropy", loss::binary_cross_entropy_with_logits, Reduction::Mean),
        ("kl_div", loss::kl_div, Reduction::Sum),
        ("nll", loss::nll, Reduction::Mean),
        ("cross_entropy", loss::cross_entropy, Reduction::Mean),
        ("smoothed", |x, y, how| loss::smoothed_cross_entropy(x, y, 0.2, how), Reduction::Mean),
    ];
    for device in devices()? {
        let fixture = Fixture::open("losses", &device)?;
        for (case, loss, reduction) in cases {
            fixture.differentiate(case, None::<Var>, |_, x| {
                Ok(vec![loss(&x[0], &x[1], reduction)?])
            })?;
        }
    }
    Ok(())
}

#[test]
fn targets_are_not_broadcast() -> Result<()> {
    let x = Tensor::ones([3, 1], DType::F32, &cpu())?;
    assert_eq!(
        refusal(loss::mse(&x, &x.squeeze(1)?, Reduction::Mean)),
        "mse: shapes differ: output f32[3, 1], target f32[3]"
    );
    assert_eq!(
        refusal(loss::nll(&x, &x.cast(DType::I64)?, Reduction::Mean)),
        "nll: expected [batch, classes, ..] and [batch, ..], got f32[3, 1] and i64[3, 1]"
    );
    Ok(())
}
