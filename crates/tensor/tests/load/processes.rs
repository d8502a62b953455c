//! How programs start and end. Each test runs again in children, which have a task.

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use rayon::prelude::*;
use tercet::{DType, Device, Result, Tensor};

use crate::devices::names;

const TASK: &str = "TERCET_TEST_TASK";

/// What this process is to do, if it is a child.
pub fn task() -> Option<String> {
    env::var(TASK).ok()
}

/// A process that runs only the calling test.
pub fn child(task: &str) -> Command {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]).env(TASK, task);
    child
}

/// Returns what the child printed.
pub fn succeeds(child: &mut Command) -> String {
    let output = child.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success() && printed.contains("running 1 test"), "{child:?}: {output:?}");
    printed
}

#[test]
fn a_hundred_processes_exit_with_work_in_flight() -> Result<()> {
    let Some(task) = task() else {
        for name in names() {
            let endings =
                ["drop", "leak", "exit", "closing", "thread", "replaying"].iter().cycle().take(100);
            let mut children = Vec::from_iter(endings.map(|end| child(&format!("{end} {name}"))));
            // Without its cache, Mesa is still compiling when they exit.
            for child in &mut children[..20] {
                child.env("MESA_SHADER_CACHE_DISABLE", "true");
            }
            // On threads of their own, as other tests need the global pool.
            let pool = rayon::ThreadPoolBuilder::new().build().unwrap();
            pool.install(|| children.par_iter_mut().for_each(|child| _ = succeeds(child)));
        }
        return Ok(());
    };
    // A hang then fails the test, which names the ending.
    thread::spawn(|| {
        thread::sleep(Duration::from_secs(120));
        std::process::abort()
    });
    let (ending, name) = task.split_once(' ').unwrap();
    let x = Tensor::ones([1 << 16], DType::F32, &Device::open(name)?)?;
    let busy = |x: &Tensor| (0..20).try_for_each(|_| x.try_add(1.0)?.submit());
    busy(&x)?;
    match ending {
        "drop" => drop(x),
        "leak" => std::mem::forget(x),
        "exit" => std::process::exit(0),
        "closing" => drop(thread::spawn(move || drop(x))),
        "replaying" => {
            let mut step = x.device().capture(&[&x], |x| Ok(vec![x[0].try_add(1.0)?]))?;
            (0..4).try_for_each(|_| step.replay(&[&x]).map(drop))?;
            // On a GPU the exit ends this loop, and the thread then drops the capture.
            thread::spawn(move || while step.replay(&[&x]).is_ok() {});
        }
        _ => drop(thread::spawn(move || while busy(&x).is_ok() {})),
    }
    Ok(())
}

/// In a child, as other tests' devices would keep the driver loaded.
#[test]
fn a_thread_outlives_the_only_device_that_it_used() -> Result<()> {
    let Some(name) = task() else {
        names().iter().for_each(|name| _ = succeeds(&mut child(name)));
        return Ok(());
    };
    for _ in 0..2 {
        let x = Tensor::ones([3], DType::F32, &Device::open(&name)?)?;
        assert_eq!(x.sum_all()?.item::<f32>()?, 3.0);
        thread::spawn(move || drop(x)).join().unwrap();
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn exit_waits_for_a_gpu_that_is_slow_to_close() -> Result<()> {
    struct Slow(std::sync::mpsc::Sender<()>);
    impl Drop for Slow {
        fn drop(&mut self) {
            self.0.send(()).unwrap();
            thread::sleep(Duration::from_secs(3));
            // Unlike `println!`, this is not captured.
            std::io::Write::write_all(&mut std::io::stdout(), b"closed\n").unwrap();
        }
    }
    let Some(name) = task() else {
        for name in names().iter().filter(|name| *name != "cpu") {
            let printed = succeeds(&mut child(name));
            assert!(printed.contains("closed\n"), "{name}: {printed}");
        }
        return Ok(());
    };
    let ((device, trap), (closing, begun)) =
        (crate::trapped::open(&name)?, std::sync::mpsc::channel());
    trap.leave(Slow(closing));
    thread::spawn(move || drop(device));
    begun.recv().unwrap();
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn auto_is_the_cpu_without_a_vulkan_loader_or_driver() -> Result<()> {
    let Some(cause) = task() else {
        // An empty file hides the system's loader.
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("libvulkan.so.1"), "").unwrap();
        let hidden = [("loader", "LD_LIBRARY_PATH"), ("", "VK_DRIVER_FILES")];
        for (cause, variable) in hidden {
            succeeds(child(cause).env(variable, folder.path()).env_remove("TERCET_DEVICE"));
        }
        return Ok(());
    };
    let device = Device::open("auto")?;
    assert_eq!(device.info().backend, "cpu");
    assert_eq!(Tensor::ones([3], DType::F32, &device)?.sum_all()?.item::<f32>()?, 3.0);
    assert_eq!(Device::list()?.len(), 1);
    let [wgpu, vulkan] = ["wgpu", "vulkan"].map(|name| Device::open(name).unwrap_err());
    assert_eq!([wgpu.kind(), vulkan.kind()], [tercet::ErrorKind::NoDevice; 2]);
    assert!(!cfg!(feature = "vulkan") || vulkan.to_string().contains(&cause), "{vulkan}");
    Ok(())
}
