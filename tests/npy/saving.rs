//! What `save_npy` writes, and how it replaces a file.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use gpuarray::prelude::*;
use gpuarray::{Error, NpzWriter, Result};

use crate::files::{cpu, faulting, holds, kind, names_in, says};

gpuarray_tests::trials! {
    a_file_is_an_aligned_header_and_then_packed_little_endian_elements;
    views_and_expressions_save_as_their_values;
    padded_elements_survive_the_seam_between_two_relays;
    a_failed_expression_leaves_the_old_file_and_no_other;
    an_unwritable_target_is_an_error_that_changes_nothing;
    a_bare_name_is_saved_in_the_current_folder;
    the_path_is_used_exactly_as_given;
}

fn save(path: impl AsRef<Path>) -> Result<()> {
    GpuArray::from_slice(&cpu(), [2], &[7u8, 8])?.save_npy(path)
}

#[track_caller]
fn was_saved(path: impl AsRef<Path>) {
    holds(GpuArray::load_npy(&cpu(), path), [2], &[7u8, 8]);
}

fn a_file_is_an_aligned_header_and_then_packed_little_endian_elements() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.npy");
    GpuArray::from_slice(&cpu(), [2], &[(1u8, 0x0203u16), (4, 5)]).unwrap().save_npy(&path).unwrap();
    let bytes = fs::read(path).unwrap();
    let (header, data) = bytes.split_at(10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]])));
    assert!(header.starts_with(b"\x93NUMPY\x01\x00") && header.ends_with(b"\n") && header.len() % 64 == 0);
    assert_eq!(data, [1, 3, 2, 4, 5, 0]);
}

fn views_and_expressions_save_as_their_values() -> Result<()> {
    let (folder, dev) = (tempfile::tempdir().unwrap(), cpu());
    let (path, x) = (folder.path().join("a.npy"), GpuArray::<i32, 1>::arange(&dev, 6)?.reshape([3, 2]));
    let views: [(Expr<i32, 2>, [usize; 2], &[i32]); 4] = [
        (x.slice(s![1..2, ..]), [1, 2], &[2, 3]),
        (x.t(), [2, 3], &[0, 2, 4, 1, 3, 5]),
        ((&x * 10).slice(s![..;-2, ..]), [2, 2], &[40, 50, 0, 10]),
        (x.slice(s![3.., ..]), [0, 2], &[]),
    ];
    for (view, shape, values) in views {
        view.save_npy(&path)?;
        holds(GpuArray::load_npy(&dev, &path), shape, values);
    }
    x.sum().save_npy(&path)?;
    holds(GpuArray::load_npy(&dev, &path), [], &[15i64]);
    assert_eq!(names_in(folder.path()), ["a.npy"]);
    Ok(())
}

fn padded_elements_survive_the_seam_between_two_relays() -> Result<()> {
    let (folder, dev) = (tempfile::tempdir().unwrap(), cpu());
    let values: Vec<_> = (0..700_001u32).map(|k| (k as u8, f64::from(k), k as u16)).collect();
    GpuArray::from_slice(&dev, [values.len()], &values)?.slice(s![1..]).save_npy(folder.path().join("a.npy"))?;
    holds(GpuArray::load_npy(&dev, folder.path().join("a.npy")), [700_000], &values[1..]);
    Ok(())
}

fn a_failed_expression_leaves_the_old_file_and_no_other() {
    let (folder, dev) = (tempfile::tempdir().unwrap(), cpu());
    save(folder.path().join("old.npy")).unwrap();
    for path in ["old.npy", "new.npy"].map(|name| folder.path().join(name)) {
        assert!(matches!(faulting(&dev).save_npy(&path), Err(Error::Fault { .. })));
        assert!(matches!(faulting(&dev).eval().unwrap().save_npy(&path), Err(Error::Fault { .. })));
        assert!(matches!(faulting(&dev).reshape([5]).save_npy(&path), Err(Error::Shape { .. })));
    }
    was_saved(folder.path().join("old.npy"));
    assert_eq!(names_in(folder.path()), ["old.npy"]);
}

fn an_unwritable_target_is_an_error_that_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let locked = folder.path().join("locked.npy");
    fs::write(&locked, "old").unwrap();
    let mut permissions = fs::metadata(&locked).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&locked, permissions).unwrap();
    assert_eq!(kind(&save(&locked).unwrap_err()), Some(ErrorKind::PermissionDenied));
    assert_eq!(kind(&NpzWriter::create(&locked).unwrap_err()), Some(ErrorKind::PermissionDenied));
    assert_eq!(kind(&save(folder.path().join("absent/a.npy")).unwrap_err()), Some(ErrorKind::NotFound));
    for path in ["", "absent/a.npy", "absent/", "locked.npy/a.npy"].map(|name| folder.path().join(name)) {
        let error = save(&path).unwrap_err();
        says(&error, &[&format!("cannot save `{}`", path.display())]);
        assert!(!error.to_string().contains(".gpuarray-"), "it names a file that the user never did: {error}");
    }
    assert_eq!(fs::read(&locked).unwrap(), b"old");
    assert_eq!(names_in(folder.path()), ["locked.npy"]);
}

fn a_bare_name_is_saved_in_the_current_folder() {
    // The other tests of this program use absolute paths only.
    let (folder, before) = (tempfile::tempdir().unwrap(), std::env::current_dir().unwrap());
    std::env::set_current_dir(folder.path()).unwrap();
    let outcomes = [save("a.npy"), save("a.npy")];
    std::env::set_current_dir(before).unwrap();
    assert_eq!(outcomes, [Ok(()), Ok(())]);
    was_saved(folder.path().join("a.npy"));
    assert_eq!(names_in(folder.path()), ["a.npy"]);
}

fn the_path_is_used_exactly_as_given() {
    for name in ["no suffix", "it's {a} $b; %c.npy", "-größe 配列.npy", ".hidden", &"n".repeat(255)] {
        let folder = tempfile::tempdir().unwrap();
        save(folder.path().join(name)).unwrap();
        was_saved(folder.path().join(name));
        assert_eq!(names_in(folder.path()), [name]);
    }
}

#[cfg(unix)]
pub mod unix {
    use std::io::Read;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    gpuarray_tests::trials! {
        an_old_file_keeps_its_permissions_and_a_new_one_gets_the_usual;
        a_reader_of_the_old_file_still_sees_all_of_it;
        links_are_followed_whether_or_not_their_target_exists;
        a_loop_of_links_is_an_error;
        a_path_need_not_be_utf_8;
    }

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    fn an_old_file_keeps_its_permissions_and_a_new_one_gets_the_usual() {
        let folder = tempfile::tempdir().unwrap();
        let (path, usual) = (folder.path().join("a.npy"), folder.path().join("usual"));
        fs::write(&usual, "").unwrap();
        save(&path).unwrap();
        assert_eq!(mode(&path), mode(&usual));
        for wanted in [0o600, 0o666, 0o750] {
            fs::set_permissions(&path, fs::Permissions::from_mode(wanted)).unwrap();
            save(&path).unwrap();
            assert_eq!(mode(&path), wanted);
        }
    }

    fn a_reader_of_the_old_file_still_sees_all_of_it() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut seen) = (folder.path().join("a.npy"), String::new());
        fs::write(&path, "old").unwrap();
        let mut reader = fs::File::open(&path).unwrap();
        save(&path).unwrap();
        reader.read_to_string(&mut seen).unwrap();
        assert_eq!(seen, "old");
    }

    fn links_are_followed_whether_or_not_their_target_exists() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second, target] = ["first", "inner/second", "inner/target"].map(|name| folder.path().join(name));
        fs::create_dir(folder.path().join("inner")).unwrap();
        symlink("inner/second", &first).unwrap();
        symlink("target", &second).unwrap();
        for _ in ["dangling", "to an old file"] {
            save(&first).unwrap();
            assert!(first.is_symlink() && second.is_symlink());
            was_saved(&target);
            fs::write(&target, "old").unwrap();
        }
        assert_eq!(names_in(&folder.path().join("inner")), ["second", "target"]);
    }

    fn a_loop_of_links_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        symlink("loop", folder.path().join("loop")).unwrap();
        says(&save(folder.path().join("loop")).unwrap_err(), &["cannot save", "loop"]);
        assert!(folder.path().join("loop").is_symlink());
    }

    #[cfg(target_os = "linux")]
    fn a_path_need_not_be_utf_8() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"\xff\n\\.npy"));
        save(&path).unwrap();
        was_saved(&path);
    }
}
