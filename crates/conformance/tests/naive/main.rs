//! A backend from outside tercet, made of public API alone, and the suite run on it.

mod backend;
mod faulty;
mod ops;
mod scalar;

use tercet::DType;
use tercet::backend::{Backend, Layout, ReduceOp, Shape, Step, View};
use tercet_conformance::Suite;

use backend::Naive;
use scalar::Scalar::{Float, Int};

#[test]
fn the_naive_backend_conforms() {
    let report = Suite::new().run(Naive::new());
    assert!(report.passed(), "{report}");
}

#[test]
fn it_scans_and_sorts() -> tercet::Result<()> {
    let naive = Naive::new();
    let layout = Layout::contiguous(Shape::new("test", &[3])?);
    let [x, y, order] = [DType::F32, DType::F32, DType::I64].map(|dtype| {
        let buffer = naive.allocate(3 * dtype.size()).unwrap();
        View { buffer, dtype, layout: layout.clone() }
    });
    backend::store(&x, [2.0, 5.0, 2.0].map(Float))?;
    naive.run(&[Step::scan(ReduceOp::Sum, x.clone(), 0, y.clone())?])?;
    assert_eq!(backend::load(&y)?, [2.0, 7.0, 9.0].map(Float));
    naive.run(&[Step::sort(true, x, y, order.clone())?])?;
    assert_eq!(backend::load(&order)?, [1, 0, 2].map(Int));
    Ok(())
}

#[test]
fn the_manual_quotes_this_code() {
    let page = include_str!("../../../../docs/writing-a-backend.md");
    let code =
        [include_str!("main.rs"), include_str!("backend.rs"), include_str!("ops.rs")].concat();
    let blocks: Vec<_> =
        page.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!blocks.is_empty());
    blocks.iter().for_each(|block| assert!(code.contains(block), "not in the code:\n{block}"));
}
