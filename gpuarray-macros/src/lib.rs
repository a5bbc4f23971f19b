//! The macros of gpuarray. Depend on the `gpuarray` crate, which re-exports them.

mod conditions;
mod device_item;
mod element;
mod entry;
mod kernel_item;
mod lower;
mod operator_item;
mod program_item;
mod signature;
mod table;
mod trait_item;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;

fn emit(expansion: syn::Result<Tokens>) -> Tokens {
    expansion.unwrap_or_else(syn::Error::into_compile_error)
}

/// Expands the function-like macro `name`, once rustc has evaluated the conditions in its input.
fn expression(name: Tokens, input: TokenStream, expand: fn(Tokens) -> syn::Result<Tokens>) -> TokenStream {
    let input = input.into();
    let asked = conditions::ask_rustc(&input, |input| quote!({ ::gpuarray::#name!(#input) }));
    asked.map_or_else(|| emit(expand(input)), |calls| quote!({ #calls })).into()
}

/// The same for an attribute.
fn attribute(
    name: Tokens,
    arguments: TokenStream,
    item: TokenStream,
    expand: fn(Tokens, Tokens) -> Tokens,
) -> TokenStream {
    let (arguments, item) = (Tokens::from(arguments), item.into());
    let asked = conditions::ask_rustc(&item, |item| quote!(#[::gpuarray::#name(#arguments)] #item));
    asked.unwrap_or_else(|| expand(arguments, item)).into()
}

/// Applies a closure to each element of 1 to 12 operands, which broadcast together, and gives an `Expr`.
///
/// `broadcast!(|x, y| a * x + y, &xs, &ys)` captures `a` as a kernel argument. The name of a
/// `#[device]` function may stand for the closure.
#[proc_macro]
pub fn broadcast(input: TokenStream) -> TokenStream {
    expression(quote!(broadcast), input, entry::broadcast)
}

/// `mapreduce!(f, op, init, operands..)` maps like [`broadcast!`], then combines `init` and the results
/// with `op`, in one pass. It gives a rank-0 `Expr`.
///
/// `op` need only be associative: its operands stay in row-major order, and `init` enters once, on the left.
#[proc_macro]
pub fn mapreduce(input: TokenStream) -> TokenStream {
    expression(quote!(mapreduce), input, entry::mapreduce)
}

/// `from_fn!(&device, shape, |[i, j]| value)` gives the `Expr` whose elements follow from their indices.
///
/// The closure may index any arrays that it captures, which is how stencils and gathers are written.
#[proc_macro]
pub fn from_fn(input: TokenStream) -> TokenStream {
    expression(quote!(from_fn), input, entry::from_fn)
}

/// `mapidx!(shape, |[i, j], a, b| { .. }, &mut a, &mut b)` runs a closure once for each index of
/// `shape`, and gives a `Result<()>`.
///
/// The closure may read and write anywhere in the arrays that it is given. `a.atomic_add([i], v)`,
/// `atomic_min` and `atomic_max` update an element atomically and give its old value. Indices run in
/// no set order; where two race for an element, its value is unspecified.
#[proc_macro]
pub fn mapidx(input: TokenStream) -> TokenStream {
    expression(quote!(mapidx), input, entry::mapidx)
}

/// Turns a closure, or the name of a `#[device]` function, into the `Func` that a method such as `map`
/// or `reduce` takes: `x.map(func!(|v| v * v))`.
#[proc_macro]
pub fn func(input: TokenStream) -> TokenStream {
    expression(quote!(func), input, entry::func)
}

/// Lets closures call a function, the methods and operators of an `impl` block, or those of a trait. Above a
/// `#[derive(PartialEq)]`, it lets them compare that type.
///
/// The item still serves the host, unless it takes an array. Its body must keep to the closure language. A function also
/// takes its own name among types, so it cannot share that name with a module in the same scope.
#[proc_macro_attribute]
pub fn device(arguments: TokenStream, item: TokenStream) -> TokenStream {
    attribute(quote!(device), arguments, item, |arguments, item| {
        // The host's item is kept even if its twin is refused, so that one mistake gives one error.
        device_item::expand(arguments, item.clone())
            .unwrap_or_else(|error| [item, error.into_compile_error()].into_iter().collect())
    })
}

/// Makes a function a kernel, whose body each thread of a launch runs.
///
/// The function gains a first parameter, a `Launch`, and gives a `Result<()>`. It takes arrays to read as
/// `&GpuArray` or `&Expr`, at least one to write as `&mut GpuArray`, and any elements. Its body is in the closure
/// language, with the functions of `gpuarray::kernel`. It runs on the device of its arrays, and does not wait.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    attribute(quote!(kernel), arguments, item, |arguments, item| emit(kernel_item::expand(arguments, item)))
}

/// Makes a function a program: a whole procedure that runs on a device, and can be exported as C.
///
/// The function gains a first parameter, a `&Device`, and its result is put in a `Result`. It takes `&[T]`,
/// `&mut [T]`, elements, and `&mut` elements. Its body is in the closure language, with `par_for`, `temporary` and
/// `std::mem::swap`. It also takes its own name among types, for `name::export()` and `name::export_as(c_name)`.
#[proc_macro_attribute]
pub fn program(arguments: TokenStream, item: TokenStream) -> TokenStream {
    attribute(quote!(program), arguments, item, |arguments, item| emit(program_item::expand(arguments, item)))
}

/// Makes a `Copy` struct or enum, whose fields are all elements, an element itself.
#[proc_macro_derive(Element)]
pub fn derive_element(input: TokenStream) -> TokenStream {
    emit(syn::parse(input).and_then(element::derive)).into()
}

/// The table of built-in methods, for the tracer.
#[doc(hidden)]
#[proc_macro]
pub fn builtin_methods(_: TokenStream) -> TokenStream {
    table::expand().into()
}
