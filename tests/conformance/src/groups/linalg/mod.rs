//! Dense linear algebra.

mod accuracy;
mod dense;
mod uses;

pub fn cases() -> Vec<crate::Case> {
    accuracy::cases().into_iter().chain(uses::cases()).collect()
}
