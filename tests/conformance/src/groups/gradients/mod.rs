//! Gradients.

mod arrays;
mod closures;
mod differences;
mod tapes;

pub fn cases() -> Vec<crate::Case> {
    [arrays::cases(), closures::cases(), tapes::cases()].into_iter().flatten().collect()
}
