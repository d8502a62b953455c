//! Small grammars: einsum equations, GPU kernel rules, and the names of devices and SIMD levels.

#![no_main]

use std::collections::BTreeSet;

use tercet::{DType, Device, SimdLevel, Tensor};

/// The size of the axis under a letter, or of the one under an ellipsis.
fn size(symbol: char) -> usize {
    symbol as usize % 3 + 1
}

/// The symbol of each axis that a term names.
fn symbols(term: &str) -> Vec<char> {
    let term = term.split_whitespace().collect::<String>().replace("...", ".");
    term.chars().filter(|&symbol| symbol.is_ascii_alphabetic() || symbol == '.').collect()
}

/// Over operands of ones, the result adds up to the number of values that the indices can take.
fn einsum(equation: &str, device: &Device) -> tercet::Result<()> {
    let terms = equation.split('-').next().unwrap_or_default();
    let terms: Vec<_> = terms.split(',').map(symbols).collect();
    let ones = |term: &Vec<char>| {
        Tensor::ones(Vec::from_iter(term.iter().copied().map(size)), DType::F64, device)
    };
    let operands = terms.iter().map(ones).collect::<tercet::Result<Vec<_>>>()?;

    // Operands that do not suit the equation, for the checks of ranks and sizes.
    drop(Tensor::einsum(equation, &Vec::from_iter(operands.iter().rev())));

    let total = Tensor::einsum(equation, &operands)?.sum_all().unwrap().item::<f64>().unwrap();
    let distinct = BTreeSet::from_iter(terms.concat());
    let expected: f64 = distinct.into_iter().map(|symbol| size(symbol) as f64).product();
    assert!((total / expected - 1.0).abs() < 1e-9, "{equation:?}: {total}, not {expected}");
    Ok(())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    drop(einsum(text, &tercet_fuzz::cpu()));
    drop(text.parse::<tercet_gpu::Rules>());
    drop(text.parse::<SimdLevel>());
    drop(Device::open(text));
});
