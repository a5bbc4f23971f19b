//! The `gpuarray` command, run as a user would run it.
#![cfg(feature = "cpu")]

use std::process::Command;

/// The exit code, and everything that was printed.
fn gpuarray(args: &[&str], variables: &[(&str, &str)]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpuarray"));
    let output = command.args(args).env_remove("GPUARRAY_DEVICE").envs(variables.iter().copied()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn devices_says_of_each_backend_what_it_found_or_why_not() {
    let (code, text) = gpuarray(&["devices"], &[]);
    assert_eq!(code, 0);
    assert!(["cuda", "opencl", "cpu"].iter().all(|name| text.lines().any(|line| line.starts_with(name))), "{text}");
}

#[test]
#[cfg(all(target_os = "linux", feature = "opencl", feature = "cuda"))]
fn with_no_gpu_and_no_platform_the_cpu_is_used_and_the_rest_explained() {
    let empty = tempfile::tempdir().unwrap();
    let hidden =
        [("OCL_ICD_VENDORS", empty.path().to_str().unwrap()), ("OCL_ICD_FILENAMES", ""), ("CUDA_VISIBLE_DEVICES", "")];
    let (code, text) = gpuarray(&["devices"], &hidden);
    assert_eq!((code, text.matches("not available").count()), (0, 2), "{text}");
    assert!(text.contains("pocl-opencl-icd") && text.contains("Programs use cpu"), "{text}");
}

/// Builds a stand-in for the CUDA driver, and gives what `gpuarray devices` says with it.
#[cfg(all(target_os = "linux", feature = "cuda"))]
fn devices_with_driver(source: &str, compiler: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("driver.c"), source).unwrap();
    let built =
        Command::new("cc").args(["-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"]).current_dir(&folder).status();
    assert!(built.unwrap().success());
    let (code, text) = gpuarray(
        &["devices"],
        &[("LD_LIBRARY_PATH", folder.path().to_str().unwrap()), ("GPUARRAY_CUDA_COMPILER", compiler)],
    );
    assert_eq!(code, 0, "{text}");
    text
}

#[test]
#[cfg(all(target_os = "linux", feature = "cuda"))]
fn a_stub_driver_and_a_driver_with_no_usable_compiler_are_explained() {
    let text = devices_with_driver("int cuInit(unsigned flags) { return 34; }", "");
    assert!(text.contains("toolkit's stub"), "{text}");

    // CUDA 9 is older than any compiler that gpuarray accepts, whichever are installed here.
    let old_driver = "
        int cuInit(unsigned flags) { return 0; }
        int cuDeviceGetCount(int *count) { *count = 1; return 0; }
        int cuDeviceGet(int *device, int ordinal) { return 0; }
        int cuDeviceGetName(char *name, int len, int device) { return 0; }
        int cuDeviceTotalMem_v2(void *bytes, int device) { return 0; }
        int cuDriverGetVersion(int *version) { *version = 9000; return 0; }
        int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = 7; return 0; }";
    let text = devices_with_driver(old_driver, "");
    assert!(text.contains("no CUDA compiler") && text.contains("Update the driver"), "{text}");
    let text = devices_with_driver(old_driver, "clang");
    assert!(text.contains("must be `nvrtc` or `nvcc`"), "{text}");
}

#[test]
#[ignore = "needs PoCL as the first OpenCL platform"]
fn a_platform_that_gives_wrong_answers_is_refused_and_that_is_remembered() {
    let (cache, of_pocl) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let run = |args: &[&str], flags| {
        let folders = [("GPUARRAY_CACHE_DIR", &cache), ("POCL_CACHE_DIR", &of_pocl)];
        let [ours, theirs] = folders.map(|(name, folder)| (name, folder.path().to_str().unwrap()));
        gpuarray(args, &[ours, theirs, ("POCL_EXTRA_BUILD_FLAGS", flags)])
    };
    let (check, broken) = (["check", "--device", "opencl:0", "a_signature"], "-cl-fast-relaxed-math");
    let (code, text) = run(&check, broken);
    assert!(code == 2 && text.contains("failed a known-answer test"), "{text}");

    // Nothing is built the second time.
    let programs =
        || std::fs::read_dir(of_pocl.path()).unwrap().flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
    programs().for_each(|folder| std::fs::remove_dir_all(folder).unwrap());
    let (_, text) = run(&["devices"], broken);
    assert!(text.lines().any(|line| line.starts_with("opencl:0") && line.contains("known-answer")), "{text}");
    assert!(!text.contains("Programs use opencl:0") && programs().count() == 0, "{text}");

    assert_eq!(run(&check, "-DHARMLESS").0, 0);
}

#[test]
fn a_missing_device_is_an_error_however_it_is_named() {
    let (code, text) = gpuarray(&["check"], &[("GPUARRAY_DEVICE", " CUDA:77 ")]);
    assert!(code == 2 && text.contains("`cuda:77` is not available") && text.contains("GPUARRAY_DEVICE"), "{text}");
    let (code, text) = gpuarray(&["bench", "--device", "tpu"], &[]);
    assert!(code == 2 && text.contains("`tpu` is not available"), "{text}");
}

#[test]
fn check_runs_the_cases_that_the_filter_names() {
    let (code, text) = gpuarray(&["check", "--device", "cpu", "init_enters_once"], &[]);
    assert!(
        code == 0 && text.contains("reductions::init_enters_once") && text.contains("1 passed, 0 failed"),
        "{text}"
    );
    assert_eq!(gpuarray(&["check", "--device", "cpu", "no such case"], &[]).0, 2);
}

#[test]
fn several_filters_add_up_and_each_must_match() {
    let filters = ["offsets_past_31", "=reductions::init_enters_once", "init_enters_once"];
    let (code, text) = gpuarray(&[&["check", "--list"], &filters[..]].concat(), &[]);
    assert_eq!((code, text.lines().count()), (0, 2), "{text}");
    let (code, text) = gpuarray(&["check", "--device", "cpu", "init_enters_once", "=offsets_past_31_bits"], &[]);
    assert!(code == 2 && text.contains("`=offsets_past_31_bits`"), "{text}");
}

#[test]
fn bench_reports_checked_rows_beside_the_copy() {
    let (code, text) = gpuarray(&["bench", "--json", "small"], &[("GPUARRAY_DEVICE", "cpu")]);
    let report: serde_json::Value = serde_json::from_str(&text).unwrap();
    let rows: Vec<_> =
        report["rows"].as_array().unwrap().iter().map(|row| (row["name"].as_str(), row["correct"].as_bool())).collect();
    let names = ["copy", "small_add", "small_sum_to_host", "small_chain", "small_closure", "small_moving_slice"];
    assert_eq!((code, rows), (0, names.map(|name| (Some(name), Some(true))).into()));
}

#[test]
fn the_sweep_reports_the_checked_cases_that_the_filter_names() {
    let (code, text) = gpuarray(&["bench", "--sweep", "--json", "--device", "cpu", "sum_axis0 f32 odd 17x"], &[]);
    let report: serde_json::Value = serde_json::from_str(&text).unwrap();
    let [case] = &report["cases"].as_array().unwrap()[..] else { panic!("{text}") };
    assert_eq!(
        (code, case["name"].as_str(), case["correct"].as_bool()),
        (0, Some("sum_axis0 f32 odd 17x246723"), Some(true))
    );
    assert_eq!(gpuarray(&["bench", "--sweep", "--device", "cpu", "no such case"], &[]).0, 2);
}

#[test]
fn check_lists_cases_without_a_device() {
    let (code, text) = gpuarray(&["check", "--list", "--device", "nothing", "offsets_past_31"], &[]);
    assert_eq!((code, &*text), (0, "sizes::offsets_past_31_bits\n"));
}

#[test]
fn check_can_run_its_cases_in_turn() {
    let (code, text) = gpuarray(&["check", "--serial", "--device", "cpu", "casts::"], &[]);
    let passed: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("ok      ")).collect();
    assert_eq!((code, passed), (0, gpuarray(&["check", "--list", "casts::"], &[]).1.lines().collect()));
}
