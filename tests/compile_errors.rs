//! What the closure language lacks is refused at the offending token, with what to write instead.

#[test]
fn unsupported_code_gets_a_helpful_error() {
    trybuild::TestCases::new().compile_fail("tests/compile_errors/*.rs");
}
