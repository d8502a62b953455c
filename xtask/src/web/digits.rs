//! Draws on the example page as a visitor would, and reads its answers.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::chromium::{Chromium, Tab, WEBGPU};

/// Each digit's strokes, as `x,y` in hundredths of the pad. They differ in size and place.
const DRAWINGS: [&[&str]; 10] = [
    &["50,14 35,22 28,42 30,68 42,85 58,85 69,66 71,38 63,19 48,14"],
    &["24,20 23,45 22,70"],
    &["30,30 38,17 54,14 66,24 65,42 48,64 30,83 52,82 74,83"],
    &["60,54 70,50 78,55 76,63 68,68 79,73 81,83 72,90 59,87"],
    &["48,14 36,38 24,62 50,62 76,61", "62,36 60,62 58,88"],
    &["36,16 34,32 33,47 52,43 67,53 68,72 54,85 31,81", "36,16 54,16 70,15"],
    &["58,13 42,28 32,52 33,74 47,86 64,81 69,66 58,54 43,56 33,66"],
    &["28,17 50,16 72,17 58,50 44,87", "38,52 74,51"],
    &["64,22 50,13 35,20 36,36 51,49 66,63 64,80 49,87 34,79 35,63 51,48 64,34 64,22"],
    &["67,24 52,13 36,19 31,34 41,46 57,44 67,28 69,50 66,72 55,85 36,84"],
];

const SETTLED: &str = "document.querySelector('#answer').ariaBusy == 'false'";

#[derive(Clone, Copy)]
enum Pointer {
    Mouse,
    Finger,
}

/// Leaves a screenshot of each visit in `output`.
pub fn test(program: &Path, origin: &str, output: &Path) -> Result<()> {
    let visit = |tab: Tab, name: &str, pointer, words: &[&str]| {
        let picture = output.join(format!("{name}.png"));
        let read = read_digits(&tab, &format!("{origin}/digits/"), pointer, words);
        tab.screenshot(&picture)?;
        let status = read.with_context(|| format!("the page in {}", picture.display()))?;
        eprintln!("xtask: the page read all ten digits in {}: {status}", picture.display());
        anyhow::Ok(())
    };
    let fallback = ["Running on cpu", "no usable WebGPU"];
    let browser = Chromium::start(program, WEBGPU, output.join("webgpu.log"))?;
    visit(browser.tab()?, "webgpu", Pointer::Mouse, &["Running on wgpu"])?;

    // An older browser lacks the API, and a newer one may have it with no adapter behind it.
    let (tab, source) = (browser.tab()?, "delete Navigator.prototype.gpu");
    tab.call("Page.enable", json!({}))?;
    tab.call("Page.addScriptToEvaluateOnNewDocument", json!({ "source": source }))?;
    visit(tab, "no-api", Pointer::Mouse, &fallback)?;
    let browser = Chromium::start(program, &["--disable-gpu"], output.join("no-adapter.log"))?;
    visit(browser.tab()?, "no-adapter", Pointer::Finger, &fallback)
}

/// Returns the page's status line, which must have all of `words`.
fn read_digits(tab: &Tab, url: &str, pointer: Pointer, words: &[&str]) -> Result<String> {
    let (width, height, mobile, scheme) = match pointer {
        Pointer::Mouse => (900, 760, false, "light"),
        Pointer::Finger => (390, 1140, true, "dark"),
    };
    let screen =
        json!({ "width": width, "height": height, "mobile": mobile, "deviceScaleFactor": 1 });
    tab.call("Emulation.setDeviceMetricsOverride", screen)?;
    let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
    tab.call("Emulation.setEmulatedMedia", json!({ "features": features }))?;
    tab.visit(url)?;
    tab.wait_until(SETTLED)?;
    let status = tab.text("#status")?;
    ensure!(words.iter().all(|word| status.contains(word)), "it says {status:?}, not {words:?}");

    let mut answers = String::new();
    for strokes in DRAWINGS {
        drag(tab, pointer, "#clear", "50,50")?;
        tab.wait_until("document.querySelector('#answer').value == ''")?;
        strokes.iter().try_for_each(|stroke| drag(tab, pointer, "#pad", stroke))?;
        tab.wait_until(SETTLED)?;
        answers += &tab.text("#answer")?;
    }
    ensure!(answers == "0123456789", "it read 0123456789 as {answers:?}");
    Ok(status)
}

/// Presses at the first of `points` within an element, and lets go at the last.
fn drag(tab: &Tab, pointer: Pointer, selector: &str, points: &str) -> Result<()> {
    let frame = format!("document.querySelector('{selector}').getBoundingClientRect().toJSON()");
    let frame = tab.evaluate(&frame)?;
    let place = |share: &str, start: &str, size: &str| {
        Some(frame[start].as_f64()? + frame[size].as_f64()? * share.parse::<f64>().ok()? / 100.0)
    };
    let point = |text: &str| {
        let (x, y) = text.split_once(',')?;
        place(x, "left", "width").zip(place(y, "top", "height"))
    };
    let points: Vec<_> =
        points.split(' ').map(point).collect::<Option<_>>().context("bad point")?;
    for (i, &(x, y)) in points.iter().chain(points.last()).enumerate() {
        let phase = usize::from(i > 0) + usize::from(i == points.len());
        match pointer {
            Pointer::Mouse => {
                let kind = ["mousePressed", "mouseMoved", "mouseReleased"][phase];
                let event =
                    json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
                tab.call("Input.dispatchMouseEvent", event)?
            }
            Pointer::Finger => {
                let kind = ["touchStart", "touchMove", "touchEnd"][phase];
                let event = json!({ "type": kind, "touchPoints": [{ "x": x, "y": y }] });
                tab.call("Input.dispatchTouchEvent", event)?
            }
        };
    }
    Ok(())
}
