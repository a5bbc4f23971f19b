//! What a `tracing` subscriber is told.

use std::sync::{Arc, Mutex};

use gpuarray::prelude::*;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

gpuarray_tests::trials! {
    plans_compiles_launches_and_copies_are_reported in ["cpu", "opencl", "cuda"];
}

fn main() {
    gpuarray_tests::optional::run([trials()])
}

/// Lists the name of each span, and the fields of each event.
#[derive(Clone, Default)]
struct Listener(Arc<Mutex<Vec<String>>>);

impl Subscriber for Listener {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes) -> Id {
        self.0.lock().unwrap().push(span.metadata().name().to_owned());
        Id::from_u64(1)
    }

    fn event(&self, event: &Event) {
        self.0.lock().unwrap().push(format!("{event:?}"));
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn plans_compiles_launches_and_copies_are_reported(backend: &str) -> gpuarray::Result<()> {
    let listener = Listener::default();
    let _listening = tracing::subscriber::set_default(listener.clone());
    let heard = || std::mem::take(&mut *listener.0.lock().unwrap());
    let dev = gpuarray_tests::optional::device(backend);
    let mut x = GpuArray::from_slice(&dev, [3], &[1, 2, 3u8])?;
    let invert = |x: &Expr<u8, 1>| (!x).eval();
    invert(&x)?;
    assert_eq!(heard(), ["plan", "compile", "launch"]);
    invert(&x)?;
    assert_eq!(heard(), ["launch"]);

    // A statement is not planned again when its slices move.
    let table = GpuArray::<u8, 2>::zeros(&dev, [50, 16])?;
    let mut copy = table.zeros_like()?;
    heard();
    (0..50).try_for_each(|k| copy.assign_slice(s![k, ..], table.slice(s![49 - k, ..]) + k as u8))?;
    assert_eq!(heard().iter().filter(|text| *text == "plan").count(), 1);

    let _shared = x.clone();
    x.assign_slice(s![..1], 7)?;
    let place = format!("{}:{}", file!(), line!() - 1);
    assert!(heard().iter().any(|text| text.contains("copied an array") && text.contains(&place)));
    Ok(())
}
