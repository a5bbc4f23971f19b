//! The generator, against the known answers that its authors publish with Random123.

use gpuarray_core::__backend::philox;
use gpuarray_tests::optional::{data, run};

gpuarray_tests::trials! {
    blocks_are_the_known_answers;
}

fn main() {
    run([trials()])
}

fn blocks_are_the_known_answers() {
    let text = std::fs::read_to_string(data("random123/kat_vectors")).unwrap();
    let lines: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("philox4x32 10 ")).collect();
    assert!(!lines.is_empty(), "the file has no answers for ten rounds of philox4x32");
    for line in lines {
        let words: Vec<u32> = line.split_whitespace().map(|word| u32::from_str_radix(word, 16).unwrap()).collect();
        assert_eq!(philox(words[..4].try_into().unwrap(), [words[4], words[5]]), words[6..], "{line}");
    }
}
