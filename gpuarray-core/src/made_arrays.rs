//! The arrays that kernels and programs make for themselves, as rustc sees them. None of these methods is ever run,
//! since the code that calls them is traced.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use crate::Number;
use crate::trace::{Bindable, Handle, Indexable, Receiver, element};

fn not_on_host() -> ! {
    unreachable!("no such array can be made on the host")
}

macro_rules! made_array {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// Every index is checked. A `#[device]` function may take one by reference. None exists on the host.
        #[derive(Debug)]
        pub struct $name<T>(PhantomData<T>);

        impl<T> $name<T> {
            /// The number of elements.
            pub fn len(&self) -> usize {
                not_on_host()
            }

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                not_on_host()
            }
        }

        made_array!(@atomics $name, atomic_add "its sum with", atomic_min "the lesser of it and", atomic_max "the greater of it and");
        made_array!(@indices $name, usize, [usize; 1]);

        impl<T> Bindable for $name<T> {}

        impl<T> Receiver for $name<T> {
            fn any() -> Self {
                $name(PhantomData)
            }
        }
    };
    (@atomics $name:ident, $($method:ident $what:literal),*) => {
        impl<T: Number> $name<T> {$(
            #[doc = concat!("Atomically replaces the element at `index`, which is `i` or `[i]`, with ", $what, " `value`.")]
            /// Gives the old element.
            #[allow(unused_variables)]
            pub fn $method<I>(&self, index: I, value: T) -> T
            where
                Self: Indexable<I>,
            {
                not_on_host()
            }
        )*}
    };
    (@indices $name:ident, $($index:ty),*) => {$(
        impl<T> Index<$index> for $name<T> {
            type Output = T;

            fn index(&self, _: $index) -> &T {
                not_on_host()
            }
        }

        impl<T> IndexMut<$index> for $name<T> {
            fn index_mut(&mut self, _: $index) -> &mut T {
                not_on_host()
            }
        }

        impl<T> Indexable<$index> for $name<T> {
            type Item = T;

            fn index(array: Handle, index: Handle) -> Handle {
                element(array, index)
            }
        }
    )*};
}

made_array! {
    /// An array that the threads of a kernel's group share, from `shared`.
    Shared
}

made_array! {
    /// An array that a program has on the device for its own use, from `temporary`.
    Temporary
}
