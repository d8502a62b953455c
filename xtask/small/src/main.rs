//! `small [DEVICE] [SIDE]` opens a device, and times and checks its first two `f32` matmuls.

use std::env;
use std::error::Error;
use std::time::Instant;

use tercet::{Device, Tensor};

fn main() -> Result<(), Box<dyn Error>> {
    let name = env::args().nth(1).unwrap_or_else(|| "auto".into());
    let side: usize = env::args().nth(2).map_or(Ok(1024), |text| text.parse())?;
    // Small integers, whose sums are exact in any order.
    let values = Vec::from_iter((0..side * side).map(|i| (i % 7) as f32));
    let product = |row: usize, column: usize| -> f32 {
        (0..side).map(|k| values[row * side + k] * values[k * side + column]).sum()
    };

    let start = Instant::now();
    let device = Device::open(&name)?;
    println!("opened {device} in {:.3} s", start.elapsed().as_secs_f64());
    for turn in ["first", "second"] {
        let start = Instant::now();
        let a = Tensor::from_slice(&values, [side, side], &device)?;
        let result: Vec<f32> = a.matmul(&a)?.to_vec()?;
        let seconds = start.elapsed().as_secs_f64();
        for row in 0..side {
            let column = row * 5 % side;
            assert_eq!(result[row * side + column], product(row, column), "at [{row}, {column}]");
        }
        println!("{turn} matmul of side {side}, with upload and download: {seconds:.3} s");
    }
    Ok(())
}
