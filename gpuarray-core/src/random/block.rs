//! Philox4x32-10, which turns a counter and a key into 128 random bits.

use super::twins::multiply_high;
use crate::device;

const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
/// What each round adds to the key: the first bits of the fractions of the golden ratio and of the root of 3.
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// The low word, then the high one.
#[device]
pub(super) fn words_of(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// Its two words. Of a product in `u64`, NVIDIA's compiler makes an instruction more.
#[device]
fn product(a: u32, b: u32) -> [u32; 2] {
    [a.wrapping_mul(b), multiply_high(a, b)]
}

/// The keys of all the rounds depend on the seed alone, so a GPU works them out once for a warp.
#[device]
fn round((counter, key): ([u32; 4], [u32; 2])) -> ([u32; 4], [u32; 2]) {
    let [low_0, high_0] = product(counter[0], MULTIPLIERS[0]);
    let [low_1, high_1] = product(counter[2], MULTIPLIERS[1]);
    (
        [high_1 ^ counter[1] ^ key[0], low_1, high_0 ^ counter[3] ^ key[1], low_0],
        [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])],
    )
}

/// The rounds are written out, since a compiler would not share a loop among the elements of one block.
#[device]
pub fn philox(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    let halfway = round(round(round(round(round((counter, key))))));
    round(round(round(round(round(halfway))))).0
}
