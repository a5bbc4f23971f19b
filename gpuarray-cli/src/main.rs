//! The `gpuarray` command.

mod bench;
mod check;
mod devices;
mod filters;

use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::sync::LazyLock;

use clap::{Args, Parser, Subcommand};
use gpuarray::Device;

use crate::filters::Filters;

/// Lists the devices that gpuarray can use, checks that they compute correctly, and times them.
#[derive(Parser)]
#[command(name = "gpuarray", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the devices, and for each missing backend why it is missing and what to install
    Devices,
    /// Run the conformance suite, which compares a device with plain Rust
    Check {
        /// Print the names of the cases, and run none
        #[arg(long)]
        list: bool,
        /// Run one case at a time, as debuggers and sanitizers need
        #[arg(long)]
        serial: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Time the benchmark rows, check each result, and show its bandwidth beside a plain copy's
    Bench {
        /// Print one JSON object, and no table
        #[arg(long)]
        json: bool,
        /// Time many shapes, layouts and element types in place of the rows, and show the slowest of each kind
        #[arg(long)]
        sweep: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// What `bench` runs in a new process
    #[command(hide = true)]
    FirstCall(Selection),
}

#[derive(Args)]
struct Selection {
    /// The device, such as cuda:0, opencl or cpu [default: GPUARRAY_DEVICE, else the best there is]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

impl Selection {
    fn device(&self) -> gpuarray::Result<Device> {
        self.device.as_deref().map_or_else(gpuarray::device, gpuarray::open_device)
    }
}

/// Whether everything that ran was right, or why nothing could be said.
type Verdict = Result<bool, Box<dyn std::error::Error>>;

fn run(command: Command) -> Verdict {
    match command {
        Command::Devices => devices::list(),
        Command::Check { list: true, selection, .. } => check::list(&selection.filters),
        Command::Check { serial, selection, .. } => check::run(&selection.device()?, &selection.filters, serial),
        Command::Bench { json, sweep: true, selection } => {
            bench::sweep::run(&selection.device()?, &selection.filters, json)
        }
        Command::Bench { json, selection, .. } => bench::run(&selection.device()?, &selection.filters, json),
        Command::FirstCall(selection) => bench::first_call::report(&selection.device()?),
    }
}

fn main() -> ExitCode {
    LazyLock::force(&bench::first_call::ENVIRONMENT);
    match run(Cli::parse().command) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            // A reader such as `head` has seen all that it wants.
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
                eprintln!("error: {error}");
            }
            ExitCode::from(2)
        }
    }
}
