//! The classifier example.

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use indicatif::ProgressBar;
use tercet::Device;

use crate::classifier::{Score, Training, train};
use crate::devices::devices;
use crate::images::{Label, parse};
use crate::notice::notice;
use crate::{cpu, refusal};

fn assert_accuracy(device: &Device) -> Result<()> {
    #[derive(Parser)]
    struct Args {
        #[command(flatten)]
        training: Training,
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/digits/digits.csv");
    if !path.exists() {
        notice(format!("skipped: {} is missing", path.display()));
        return Ok(());
    }
    let (images, options) =
        (parse(&std::fs::read(path)?, Label::Last)?, Args::parse_from(["digits"]));
    let (_, Score { correct, total }) =
        train(&images, &options.training, device, &ProgressBar::hidden())?;
    println!("{correct} of {total} on {device}");
    assert!(total == 359 && correct * 100 > total * 97);
    Ok(())
}

#[test]
fn the_classifier_passes_97_percent() -> Result<()> {
    assert_accuracy(&cpu())
}

#[test]
#[ignore = "slow on a software GPU driver"]
fn the_classifier_passes_97_percent_on_each_device() -> Result<()> {
    devices()?.iter().try_for_each(assert_accuracy)
}

fn table() -> String {
    (0..10).map(|row| format!("{row},1.5,7,0,{}\n", ["odd", "even"][row % 2])).collect()
}

#[test]
fn tables_read_as_they_are_really_saved() -> Result<()> {
    let clean = parse(table().as_bytes(), Label::Last)?;
    assert_eq!((clean.side, clean.pixels.len(), &clean.labels[..2]), (2, 40, &[1, 0][..]));
    let variants = [
        format!("\u{feff}{}\r\n,,,,\r\n", table().replace('\n', "\r\n")),
        table().replace('\n', "\r"),
        table().replace(',', "\t"),
        table().replace(',', " ; "),
        table().replace("odd", "\"odd\""),
        format!("a,b,c,d,label\n{}", table()),
        format!("0,1,2,3,4\n{}", table()),
    ];
    for text in variants {
        assert_eq!(parse(text.as_bytes(), Label::Last)?, clean, "{text}");
    }
    let moved = table()
        .lines()
        .map(|line| line.rsplit_once(',').map(|(pixels, label)| format!("{label},{pixels}\n")))
        .collect::<Option<String>>();
    assert_eq!(parse(moved.unwrap().as_bytes(), Label::First)?, clean);
    Ok(())
}

#[test]
fn bad_tables_are_refused_with_the_cause() {
    let cases = [
        (String::new(), "holds no rows"),
        ("1,2,3,4,5\n".into(), "holds 1 images, and at least 10 are needed"),
        (format!("My digits\n{}", table()), "line 1 has 1 cells, which are not a square image"),
        (format!("label,a,b,c,d\n{}", table()), "the label is elsewhere; see --label"),
        (table() + "\n1,2\n", "line 12 has 2 cells where line 1 has 5"),
        (table() + "1,2,3,4,\n", "line 11 has no label"),
        (table().replace("3,1.5", "3,nan"), "line 4, cell 2: \"nan\" is not a finite number"),
        (table().replace("even", "odd"), "every image has the same label; see --label"),
        ("P\0K".into(), "is not UTF-8 text; save it as CSV"),
    ];
    for (text, expected) in cases {
        let message = refusal(parse(text.as_bytes(), Label::Last));
        assert!(message.starts_with(expected), "{message}");
    }
}
