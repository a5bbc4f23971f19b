//! What the workspace's tests share. The tests are a package of their own, so that an example does not build them.

pub mod clocked;
pub mod compile_only;
pub mod optional;
pub mod python;
pub mod watched_cpu;
