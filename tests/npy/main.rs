//! Files: public ones, ones that are built here byte by byte, and those of SciPy and safetensors.

mod archives;
mod casts;
mod files;
mod formats;
mod public;
mod records;
mod refusals;
mod safetensors;
mod saving;
mod sparse;

fn main() {
    let modules = [
        archives::trials,
        casts::trials,
        safetensors::trials,
        sparse::trials,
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
