//! The faults of linear algebra.

use crate::trace::Sym;

/// Which matrix of a batch a thread has, as a `u64`, unless there is only one.
#[derive(Clone, Copy)]
pub struct Place(pub Option<Sym>);

macro_rules! failures {
    ($($name:ident: $before:literal, $after:literal;)*) => {
        #[derive(Clone, Copy)]
        pub enum Failure { $($name),* }

        impl Place {
            /// Records a fault unless `holds`, and gives that back.
            pub fn check(self, holds: Sym, failure: Failure) -> Sym {
                match (failure, self.0) {$(
                    (Failure::$name, None) => holds.or_fault(concat!($before, "the matrix", $after)),
                    (Failure::$name, Some(place)) => {
                        holds.or_fault_showing(place, |k| format!("{}matrix {k} of the batch{}", $before, $after))
                    }
                )*}
            }
        }
    };
}

failures! {
    Singular: "", " is singular";
    Indefinite: "", " is not positive definite";
    NotFinite: "", " has a NaN or an infinity";
    Unconverged: "the iteration did not converge for ", "";
}
