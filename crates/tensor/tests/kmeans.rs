//! The k-means example: its results on each device in `TERCET_TEST_DEVICES`, and its input.

#[path = "support/devices.rs"]
mod devices;
#[path = "../examples/kmeans/input.rs"]
mod input;
#[path = "../examples/kmeans/lloyd.rs"]
mod lloyd;
#[path = "support/notice.rs"]
mod notice;
#[path = "../examples/kmeans/table.rs"]
mod table;

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use devices::devices;
use lloyd::Clustering;
use tercet::io::{Format, TensorSet};
use tercet::{DType, Device, Tensor};

use crate::notice::notice;

/// Loads `path` as the example does with these arguments.
fn load(path: &Path, arguments: &[&str], device: &Device) -> Result<Tensor> {
    #[derive(Parser)]
    struct Args {
        #[command(flatten)]
        input: input::Options,
    }
    let command = ["kmeans", path.to_str().unwrap()];
    Ok(input::load(&Args::try_parse_from(command.iter().chain(arguments))?.input, device)?.0)
}

fn from_first_rows(points: &Tensor, k: usize, max_iterations: usize) -> Result<Clustering> {
    let start = Tensor::from_slice(&Vec::from_iter(0..k as i64), [k], points.device())?;
    Ok(lloyd::cluster(points, &start, max_iterations)?)
}

#[track_caller]
fn assert_inertia(clustering: &Clustering, expected: f64, tolerance: f64) {
    let (inertia, device) = (f64::from(clustering.inertia), clustering.labels.device().info());
    assert!((inertia / expected - 1.0).abs() <= tolerance, "{inertia} for {expected} on {device}");
}

#[test]
fn digits_reach_scikit_learns_inertia() -> Result<()> {
    let devices = devices()?;
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/digits/digits.csv");
    if !path.exists() {
        notice(format!("skipped: {} is missing", path.display()));
        return Ok(());
    }
    for device in &devices {
        let pixels = load(&path, &["--columns", "0..64"], device)?;
        assert_eq!(pixels.shape(), [1797, 64]);
        // The shift is exact in f32, and ruins the distances unless the data is centred.
        for points in [&pixels + 100_000.0, pixels] {
            let clustering = from_first_rows(&points, 10, 300)?;
            assert!(clustering.converged);
            assert_inertia(&clustering, 1_167_859.4, 1e-4);
        }
    }
    Ok(())
}

#[test]
fn generated_blobs_are_recovered() -> Result<()> {
    for device in &devices()? {
        let clustering = from_first_rows(&input::generate(4000, 64, 8, device)?, 8, 100)?;
        let blobs: Vec<i64> = (0..4000).map(|row| row % 8).collect();
        assert_eq!(clustering.labels.to_vec::<i64>()?, blobs, "on {}", device.info());
        assert_eq!(clustering.sizes.to_vec::<i64>()?, [500; 8]);
        // A number that is uniform between -1 and 1 has a variance of a third.
        assert_inertia(&clustering, 4000.0 * 64.0 / 3.0, 0.01);
    }
    Ok(())
}

#[test]
fn iterations_are_counted_exactly_between_checks() -> Result<()> {
    for device in &devices()? {
        // The centres go from (0, 1) to (0, 22/3), and then to (0.5, 10.5).
        let points = Tensor::from_slice(&[0f32, 1., 10., 11.], [4, 1], device)?;
        for (limit, expected) in [(0, (0, false)), (1, (1, false)), (2, (2, true)), (99, (2, true))]
        {
            let clustering = from_first_rows(&points, 2, limit)?;
            assert_eq!((clustering.iterations, clustering.converged), expected);
        }
    }
    Ok(())
}

#[test]
fn empty_clusters_restart() -> Result<()> {
    for device in &devices()? {
        let points = Tensor::from_slice(&[0f32, 0., 0., 10., 11., 30., 31.], [7, 1], device)?;
        let clustering = from_first_rows(&points, 3, 100)?;
        let mut sizes = clustering.sizes.to_vec::<i64>()?;
        sizes.sort();
        assert_eq!(sizes, [2, 2, 3], "on {}", device.info());
        assert_inertia(&clustering, 1.0, 1e-4);

        let identical = from_first_rows(&Tensor::ones([5, 2], DType::F32, device)?, 3, 100)?;
        assert_eq!((identical.inertia, identical.sizes.to_vec::<i64>()?), (0.0, vec![5, 0, 0]));
    }
    Ok(())
}

fn load_table(name: &str, bytes: &[u8], arguments: &[&str]) -> Result<Tensor> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(name);
    std::fs::write(&path, bytes)?;
    load(&path, arguments, &Device::open("cpu")?)
}

#[test]
fn tables_as_people_save_them_give_the_same_matrix() -> Result<()> {
    let utf16: Vec<u8> =
        "\u{feff}x\ty\r\n1.5\t-2\r\n3\t40\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: &[(&str, &[u8], &[&str])] = &[
        ("plain.csv", b"1.5,-2\n3,40", &[]),
        ("header.CSV", b"x,y\n1.5,-2\n3,40\n", &[]),
        ("bom.csv", b"\xef\xbb\xbf1.5,-2\r\n3,40\r\n", &[]),
        ("mac.csv", b"1.5,-2\r3,40\r", &[]),
        ("latin1.csv", b"gr\xf6\xdfe,y\n1.5,-2\n3,40\n", &[]),
        ("quotes.csv", b"\"x,\nin mm\",y\n\"1.5\",\"-2\"\n3,40\n", &[]),
        ("blank.csv", b"\n1.5,-2\n\n,\n  \n3,40\n\n", &[]),
        ("padded.csv", b" 1.5 , -2\n+3.,4E1\n", &[]),
        ("trailing.csv", b"x,y,\n1.5,-2,\n3,40,\n", &[]),
        ("notes.csv", b"1.5,-2,\"two\nlines\"\n3,40,\n", &["--columns", "..2"]),
        ("tabs.tsv", b"1.5\t-2\n3\t40\n", &[]),
        ("excel.txt", &utf16, &["--delimiter", "tab"]),
        ("semicolons.csv", b"1.5;-2\n3;40\n", &["--delimiter", ";"]),
        ("labels.csv", b"1.5,-2,cat\n3,40,\"a, b\"\n", &["--columns", "..2"]),
        ("index.csv", b",x,y\n0,1.5,-2\n1,3,40\n", &["--columns", "1.."]),
        ("pandas.csv", b"0,1\n1.5,-2\n3,40\n", &["--header", "true"]),
        ("title.csv", b"Survey\n\nx,y\n1.5,-2\n3,40\n", &["--skip-lines", "1"]),
    ];
    for (name, bytes, arguments) in cases {
        let points = load_table(name, bytes, arguments)?;
        assert_eq!(points.shape(), [2, 2], "{name}");
        assert_eq!(points.to_vec::<f32>()?, [1.5, -2., 3., 40.], "{name}");
    }
    Ok(())
}

#[track_caller]
fn assert_refused(result: Result<Tensor>, expected: &str) {
    let message = format!("{:#}", result.expect_err(expected));
    assert!(message.contains(expected) && !message.contains('\n'), "{message:?} for {expected:?}");
}

#[test]
fn doubtful_tables_are_refused_with_line_value_and_fix() {
    let cases: &[(&str, &[&str], &str)] = &[
        ("", &[], "t.csv: holds no rows"),
        ("x,y\n", &[], "no rows below its header"),
        ("1,2\r\n\r\n\r\n3,n/a\r\n", &[], "line 4, column 1: \"n/a\" is not a number"),
        ("T\n1,2\n3,NaN\n", &["--skip-lines", "1"], "line 3, column 1: \"NaN\" is not a finite"),
        ("nan,nan\n1,2\n", &[], "line 1, column 0: \"nan\" is not a finite"),
        ("1,2\n3,1e39\n", &[], "\"1e39\" is not a finite f32"),
        ("1,2\n3,\n", &[], "line 2, column 1: the cell is empty"),
        ("1,2\n3,4\n5\n", &[], "line 3 has 1 cells where line 1 has 2"),
        ("Survey\n1,2\n", &["--columns", "0..2"], "--skip-lines"),
        ("Survey,\nx,y\n1,2\n", &[], "--skip-lines"),
        ("x,y\ncm,kg\n1,2\n", &[], "--skip-lines"),
        ("1;2\n3;4\n", &[], "pass --delimiter ';'"),
        ("1 2\n3 4\n", &[], "pass --delimiter ' '"),
        ("1,5;2,5\n3,5;4,5\n", &["--columns", "0..1"], "pass --delimiter ';'"),
        ("x;y\n1,5;2\n", &["--delimiter", ";"], "\"1,5\" is not a number; write it like"),
        ("1,2,cat\n3,4,dog\n", &[], "\"cat\" is not a number, unlike others here"),
        ("0,1,2\n5,6,7\n", &[], "pass --header true"),
        (",0,1\n0,6,7\n", &["--columns", "1.."], "pass --header true"),
        (",x,y\n0,6,7\n", &[], "column 0 is empty; if it is an index"),
        ("1,2,\"a\n3,4,b\n", &["--columns", "0..2"], "line 1: a quote takes in the rows"),
        ("1,2\n", &["--columns", "1..3"], "--columns 1..3 must pick some of the columns 0..2"),
    ];
    for (text, arguments, expected) in cases {
        assert_refused(load_table("t.csv", text.as_bytes(), arguments), expected);
    }
}

#[test]
fn tensor_files_give_their_matrix_or_say_what_they_hold() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("t.npz");
    let cpu = Device::open("cpu")?;
    let matrix = Tensor::from_slice(&[1f64, 2., 3., f64::NAN], [2, 2], &cpu)?;
    let set = TensorSet::new().with("x", &matrix).with("y", &matrix.reshape([4])?);
    for device in &devices()? {
        set.save(&path, Format::Npz)?;
        assert_eq!(load(&path, &["--columns", "..1"], device)?.to_vec::<f32>()?, [1., 3.]);
        assert_refused(load(&path, &[], device), "row 1 (from 0) is not finite");
        assert_refused(load(&path, &["--tensor", "y"], device), "y: f64[4] is not a matrix");

        set.clone().with("z", &matrix).save(&path, Format::Npz)?;
        assert_refused(load(&path, &[], device), "--tensor NAME: x: f64[2, 2]; z: f64[2, 2]");
    }
    Ok(())
}
