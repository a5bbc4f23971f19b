//! What the closure language lacks is refused at the offending token, with what to write instead.

#[test]
fn unsupported_code_gets_a_helpful_error() {
    trybuild::TestCases::new().compile_fail("by_macros/*.rs");
}

#[test]
#[rustversion::attr(not(stable(1.95)), ignore = "the expected text is rustc 1.95's")]
fn host_only_functions_methods_and_data_get_a_helpful_error() {
    trybuild::TestCases::new().compile_fail("by_rustc/*.rs");
}
