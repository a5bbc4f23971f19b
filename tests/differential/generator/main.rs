//! Writes the random programs that `runner/` holds each backend to.
//!
//! A program is a few functions and an entry, which gives a hash of all that they computed. It depends on its seed
//! alone. `GPUARRAY_TEST_SEED` is the first seed, and `GPUARRAY_TEST_PROGRAMS` the count.

mod attributes;
mod calls;
mod flow;
mod halves;
mod iterators;
mod numbers;
mod patterns;
mod places;
mod program;
mod ranges;
mod smooth;
mod statements;
mod sums;
mod types;
mod values;
mod vectors;
mod writer;

use std::path::Path;
use std::{env, fs};

use program::Program;

/// How many programs share a kernel, since a device's compiler is slow to start.
const GROUP: usize = 4;
/// One seed in so many also gives a function to differentiate.
const SMOOTH_EVERY: usize = 4;

fn setting(name: &str, default: u64) -> u64 {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is `{text}`, not a number")))
}

/// A function that gives the `Group` of these seeds.
fn group(seeds: &[u64]) -> String {
    let (mut items, mut arms, mut sources) = (String::new(), String::new(), String::new());
    let (mut traced_funcs, mut plain_funcs) = (String::new(), String::new());
    for (k, &seed) in seeds.iter().enumerate() {
        let Program { functions, entry, func: (name, func) } = program::draw(seed);
        traced_funcs += &format!("let {name} = func!({func});\n");
        plain_funcs += &format!("let {name} = PlainFunc({func});\n");
        items += &functions;
        arms += &format!("{k} => {entry},\n");
        sources += &format!("({seed}, {:?}),\n", format!("{functions}let {name} = func!({func});\n|x: Row| {entry}"));
    }
    let closure = format!("|(which, x): (usize, Row)| -> u64 {{ match which {{\n{arms}_ => 0 }} }}");
    format!(
        "{items}fn group_{}(dev: &Device, c: Row) -> Group {{ let (wrapped, boxed) = (Wrapped(c), Box::new(c)); Group {{\n\
         programs: &[{sources}],\n\
         traced: {{ use traced::*; let (line, grid) = c.arrays_on(dev); {traced_funcs} func!({closure}) }},\n\
         plain: {{ use plain::*; let (line, grid) = c.arrays(); {plain_funcs} Box::new(move {closure}) }},\n}} }}\n",
        seeds[0]
    )
}

fn main() {
    println!("cargo::rerun-if-changed=generator");
    let (first, count) = (setting("GPUARRAY_TEST_SEED", 0), setting("GPUARRAY_TEST_PROGRAMS", 16));
    let seeds: Vec<u64> = (first..first + count).collect();
    let groups: String = seeds.chunks(GROUP).map(group).collect();
    let names: String = seeds.chunks(GROUP).map(|seeds| format!("group_{},", seeds[0])).collect();
    let smooth = seeds.iter().step_by(SMOOTH_EVERY).map(|&seed| (seed, smooth::draw(seed)));
    let entry = |(seed, source)| {
        format!(
            "({seed}, {source:?}, |p, small, large| {{ {source} broadcast!(|p| smooth{seed}(p, small, large), p) }}),\n"
        )
    };
    let source = format!(
        "{groups}pub const GROUPS: &[fn(&Device, Row) -> Group] = &[{names}];\npub const SMOOTH: &[(u64, &str, Smooth)] = &[{}];\n",
        smooth.map(entry).collect::<String>()
    );
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("programs.rs"), source).expect("OUT_DIR can be written");
}
