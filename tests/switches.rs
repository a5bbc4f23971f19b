//! `GPUARRAY_PROFILE` and `GPUARRAY_CHECK_NAN`, each in a new process, which is this program again, and the saved timeline.

use std::env;
use std::process::Command;
use std::sync::{Arc, Mutex};

use gpuarray::kernel::*;
use gpuarray::prelude::*;
use gpuarray::{Error, Result};
use gpuarray_tests::optional::{device as open, run, trial};
use tracing::{Event, Metadata, Subscriber, field, span};

/// Names the device that this process is to use.
const CHILD: &str = "GPUARRAY_TEST_CHILD";

fn main() -> Result<()> {
    if let Ok(backend) = env::var(CHILD) {
        let dev = gpuarray::open_device(&backend)?;
        return if env::var_os("GPUARRAY_PROFILE").is_some() { profiled(&dev) } else { nans(&dev) };
    }
    // Before an OpenCL loader can change it.
    let environment: Arc<Vec<_>> = Arc::new(env::vars_os().collect());
    let trials = ["cpu", "opencl", "cuda"].map(|backend| {
        let environment = environment.clone();
        let under = move |switch: &str| {
            open(backend);
            let mut command = Command::new(env::current_exe().unwrap());
            let output =
                command.envs(environment.iter().cloned()).env(CHILD, backend).env(switch, "1").output().unwrap();
            let [printed, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
            assert!(output.status.success(), "{}\n{errors}", output.status);
            (printed, errors)
        };
        let also_under = under.clone();
        vec![
            trial(format!("the_first_nan_is_a_fault::{backend}"), move || _ = also_under("GPUARRAY_CHECK_NAN")),
            trial(format!("a_profile_is_printed_at_exit::{backend}"), move || {
                let (line, table) = under("GPUARRAY_PROFILE");
                let row = table.lines().find(|row| row.starts_with(&format!("{}:{line} ", file!()))).expect(&table);
                assert_eq!(row.split_whitespace().nth(1), Some("7"), "{table}");
            }),
            trial(format!("a_timeline_is_json_with_a_span_for_each_step::{backend}"), move || {
                timeline(&open(backend)).unwrap()
            }),
        ]
    });
    run(trials)
}

/// Keeps the names of the kernels that are compiled.
struct Names(Arc<Mutex<Vec<String>>>);

impl Subscriber for Names {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.name() == "compile"
    }

    fn new_span(&self, span: &span::Attributes) -> span::Id {
        span.record(&mut |_: &field::Field, value: &dyn std::fmt::Debug| {
            self.0.lock().unwrap().push(format!("{value:?}"))
        });
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &Event) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// Ends with work still on the device, and prints the line of that work.
fn profiled(dev: &Device) -> Result<()> {
    let (mut x, names) = (GpuArray::<f32, 1>::ones(dev, [1 << 16])?, Arc::default());
    let (work, line) = (|| (0..7).try_for_each(|_| x.assign(x.sqrt())), line!());
    tracing::subscriber::with_default(Names(Arc::clone(&names)), work)?;
    if dev.info().backend != gpuarray::BackendKind::Cpu {
        assert_eq!(*names.lock().unwrap(), [format!("\"map_switches_rs_{line}\"")]);
    }
    print!("{line}");
    Ok(())
}

fn timeline(dev: &Device) -> Result<()> {
    let (folder, x) = (tempfile::tempdir().unwrap(), GpuArray::<u32, 1>::arange(dev, 1 << 16)?);
    let (total, profile) = dev.profile(|| (&x + 1).eval()?.cumsum(0).eval()?.slice(s![2]).get());
    assert_eq!(total?, 6);
    profile.save_trace(folder.path().join("trace.json"))?;
    let text = std::fs::read_to_string(folder.path().join("trace.json")).unwrap();
    let events: Vec<miniserde::json::Object> = miniserde::json::from_str(&text).unwrap();
    let field = |event: &miniserde::json::Object, name: &str| miniserde::json::to_string(&event[name]);
    let steps: Vec<_> = events.iter().filter(|event| field(event, "cat") == "\"launch\"").collect();
    let [map, scan] = steps[..] else { panic!("{text}") };
    assert!(field(map, "name").contains("switches.rs") && field(scan, "name").contains("scan of 65536"), "{text}");
    let [start, length, next] =
        [(map, "ts"), (map, "dur"), (scan, "ts")].map(|(it, name)| field(it, name).parse::<f64>().unwrap());
    assert!(length > 0.0 && start + length <= next + 1.0, "{text}");
    assert!(matches!(profile.save_trace(folder.path().join("absent/trace.json")), Err(Error::File { .. })));
    Ok(())
}

#[track_caller]
fn faults_here<T: std::fmt::Debug>(outcome: Result<T>) -> String {
    let here = std::panic::Location::caller().line();
    match outcome {
        Err(Error::Fault { message, line, .. }) if line == here && message.contains("NaN") => message,
        other => panic!("{other:?}"),
    }
}

#[kernel]
fn take_logarithms(x: &mut GpuArray<f32, 1>) {
    let own = x[global_id(0)].ln();
    barrier();
    x[global_id(0)] = own;
}

fn nans(dev: &Device) -> Result<()> {
    let (x, given) =
        (GpuArray::from_slice(dev, [2], &[4.0f32, -1.0])?, GpuArray::from_slice(dev, [2], &[1.0, f32::NAN])?);
    let infinities = (&x * f32::INFINITY).eval()?;
    faults_here(x.sqrt().to_vec());
    faults_here((&infinities * 0.0).cast::<f16>().to_vec());
    faults_here(broadcast!(|x| (x as u8, [x, x.ln()]), &x).to_vec());
    faults_here(infinities.sum().get());
    faults_here(infinities.cumsum(0).to_vec());
    faults_here(infinities.var(0.0).get());
    faults_here(infinities.rfft(0).to_vec());
    let table = infinities.broadcast_to([300, 2]).eval()?.reshape([20, 30]).eval()?;
    faults_here(table.matmul(table.abs().t().eval()?).to_vec());
    let (mut y, mut z, mut w) = (x.clone(), x.clone(), x.abs().eval()?);
    faults_here(mapidx!([2], |[i], y| y[i] = y[i].sqrt(), &mut y).and_then(|()| y.to_vec()));
    faults_here(take_logarithms(Launch::new([2]).group([2]), &mut z).and_then(|()| z.to_vec()));
    let message = faults_here(gpuarray::iterate(9, &mut w, |_, w| w.assign(w.ln())).and_then(|()| w.to_vec()));
    assert!(message.ends_with("in round 2"), "{message}");

    // A NaN that is passed on, dropped or not chosen is no fault.
    assert!((given.sqrt() + 1.0).sum().get()?.is_nan() && (&x + f32::NAN).max().get()?.is_nan());
    assert!(from_fn!(dev, [2], |[i]| given[i] * 2.0).to_vec()?[1].is_nan());
    assert_eq!(broadcast!(|x| x.sqrt().max(0.0), &x).to_vec()?, [2.0, 0.0]);
    assert_eq!(x.greater(0.0).select(x.sqrt(), 0.0).to_vec()?, [2.0, 0.0]);
    assert_eq!((x.var(0.0).get()?, x.product().get()?, x.cumsum(0).to_vec()?), (6.25, -4.0, vec![4.0, 3.0]));
    Ok(())
}
