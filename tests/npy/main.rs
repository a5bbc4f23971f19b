//! `.npy` and `.npz` files, with no Python: public files, and ones that are built here byte by byte.

mod archives;
mod files;
mod formats;
mod public;
mod records;
mod refusals;
mod saving;

fn main() {
    let modules = [
        archives::trials,
        formats::trials,
        public::trials,
        records::trials,
        refusals::trials,
        saving::trials,
        #[cfg(unix)]
        saving::unix::trials,
    ];
    gpuarray_tests::optional::run(modules.map(|trials| trials()))
}
