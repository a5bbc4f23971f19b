//! Methods that cannot be called. They are here so that trying gives an error that says what to write.

use crate::Expr;

#[diagnostic::on_unimplemented(
    message = "`sum` adds numbers, and these elements are `{Self}`",
    label = "write `.reduce(zero, func!(|a, b| a + b))`, or `map` to a number first"
)]
pub trait HasSum {}

/// rustc comes to this only where no inherent method applies.
pub trait SumAdvice<T> {
    /// Never compiles.
    fn sum(&self)
    where
        T: HasSum,
    {
    }
}

impl<T, const N: usize, C> SumAdvice<T> for Expr<T, N, C> {}

#[diagnostic::on_unimplemented(
    message = "an `Expr`, such as a slice, is a value and cannot be written to",
    label = "write `a.assign_slice(s![..], value)` on the `GpuArray`"
)]
pub trait IsWritable {}

impl<T, const N: usize, C> Expr<T, N, C> {
    #[doc(hidden)]
    pub fn assign<V>(&self, _value: V) -> crate::Result<()>
    where
        T: IsWritable,
    {
        unreachable!("nothing implements the bound")
    }
}
