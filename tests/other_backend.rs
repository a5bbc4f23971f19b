//! A backend outside gpuarray's own crates, written against `gpuarray::backend` alone.
//!
//! It has the CPU backend do its work, and describes itself in its own way. Device 0 has the costs of a GPU. Launches cost
//! device 1 nothing, so the planner stores and splits even small arrays there.

use std::sync::Once;

use gpuarray::backend::{
    self, Abilities, Backend, Bytes, Costs, Cpu, Explained, Handle, Launch, Marker, Provider, Queue, Step, Storage,
};
use gpuarray::prelude::*;
use gpuarray::{BackendKind, DeviceInfo, Error, Result, Usage};
use gpuarray_conformance::{Case, Outcome};

const COSTS: [Costs; 2] = [Abilities::GPU.costs, Costs { replayed_launch: 1e5, launch: 1.0, byte: 0.1, gather: 12.0 }];

fn describe(number: usize) -> DeviceInfo {
    let mut info = DeviceInfo::new(format!("toy:{number}"), "Toy".into(), "none".into(), BackendKind::Other("toy"));
    info.is_gpu = false;
    info
}

struct Toys;

impl Provider for Toys {
    fn name(&self) -> &'static str {
        "toy"
    }

    fn devices(&self) -> Result<Vec<Result<DeviceInfo, String>>, String> {
        Ok((0..COSTS.len()).map(describe).map(Ok).collect())
    }

    fn open(&self, number: usize) -> Result<Device> {
        let info = describe(number);
        let &costs = COSTS.get(number).ok_or_else(|| Error::unavailable(&info.name, "there are two toys"))?;
        Device::shared(&info.name.clone(), || Ok(Device::new(Toy { info, costs, cpu: Cpu::default() })))
    }
}

struct Toy {
    info: DeviceInfo,
    costs: Costs,
    cpu: Cpu,
}

macro_rules! as_the_cpu_does {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $output:ty;)*) => {$(
        fn $name(&self, $($argument: $ty),*) -> Result<$output> {
            self.cpu.$name($($argument),*)
        }
    )*};
}

impl Backend for Toy {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn abilities(&self) -> Abilities {
        Abilities { costs: self.costs, ..self.cpu.abilities() }
    }

    as_the_cpu_does! {
        allocate(bytes: usize, usage: Usage) -> Handle;
        upload(queue: &Queue, to: &Storage, offset: usize, bytes: &Bytes) -> ();
        download(queue: &Queue, from: &Storage, offset: usize, bytes: &mut Bytes) -> ();
        copy(queue: &Queue, from: &Storage, to: &Storage) -> ();
        clear(queue: &Queue, buffer: &Storage) -> ();
        prepare(device: &Device, steps: &[Step]) -> Vec<Handle>;
        run(launch: &Launch) -> ();
        explain(step: &Step) -> Vec<Explained>;
        new_queue() -> Handle;
        record(queue: &Queue, timed: bool) -> Box<dyn Marker>;
        hold(queue: &Queue, marker: &dyn Marker) -> ();
        finish(queue: &Queue) -> ();
    }
}

fn open(name: &str) -> Result<Device> {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| backend::register(&Toys).unwrap());
    gpuarray::open_device(name)
}

fn assert_none_fails(dev: &Device, cases: impl Iterator<Item = Case>) {
    for case in cases.filter(|case| !case.runs_alone()) {
        let outcome = case.run(dev);
        assert!(!matches!(outcome, Outcome::Failed(_)), "{}: {outcome:?}", case.name());
    }
}

#[test]
fn it_is_listed_and_chosen_by_name() -> Result<()> {
    let dev = open(" Toy ")?;
    assert_eq!((&dev, dev.info().backend), (&open("toy:0")?, BackendKind::Other("toy")));
    assert!(gpuarray::devices().contains(&describe(1)));
    assert!(open("toy:2").unwrap_err().to_string().contains("there are two toys"));
    assert!(open("toi").unwrap_err().to_string().contains("`cpu` or `toy`"));
    assert!(backend::register(&Toys).unwrap_err().to_string().contains("there is one already"));
    Ok(())
}

#[test]
fn it_passes_the_conformance_suite() -> Result<()> {
    let (dev, (which, of)) = (open("toy")?, gpuarray_tests::optional::sample());
    match of {
        1 => gpuarray_conformance::assert_conforms(&dev),
        _ => assert_none_fails(&dev, gpuarray_conformance::cases("").into_iter().skip(which - 1).step_by(of)),
    }
    Ok(())
}

#[test]
fn results_do_not_depend_on_the_costs() -> Result<()> {
    let dev = open("toy:1")?;
    let cases = ["graphs::", "chains::", "stencils::", "gathers::", "faults::"]
        .into_iter()
        .flat_map(gpuarray_conformance::cases);
    assert_none_fails(&dev, cases);
    Ok(())
}
