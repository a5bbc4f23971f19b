use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::*;

fn store(cache: &Cache, key: &str, image: &[u8]) {
    cache.entry(&[key]).draft().expect("the cache can be written").commit(image);
}

fn files(cache: &Cache) -> Vec<PathBuf> {
    let inside = |folder: &Path| fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect::<Vec<_>>();
    inside(&cache.folder).iter().flat_map(|shard| inside(shard)).collect()
}

fn backdate(path: &Path, hours: u32) {
    File::open(path).unwrap().set_modified(SystemTime::now() - hours * STALE).unwrap();
}

#[test]
fn an_entry_is_found_by_every_part_of_its_key_and_no_other() {
    let root = tempfile::tempdir().unwrap();
    let cache = Cache::under(&root.path().join("not made yet"), MAX_BYTES);
    cache.entry(&["driver 1", "text"]).draft().unwrap().commit(b"image");
    assert_eq!(cache.entry(&["driver 1", "text"]).read().unwrap(), b"image");
    for key in [["driver 2", "text"], ["driver 1", "text "], ["driver 1t", "ext"]] {
        assert_eq!(cache.entry(&key).read(), None);
    }
}

#[test]
fn an_entry_that_is_cut_changed_or_misnamed_is_a_miss_and_is_replaced() {
    let root = tempfile::tempdir().unwrap();
    let cache = Cache::under(root.path(), MAX_BYTES);
    store(&cache, "other", b"another image");
    store(&cache, "key", b"an image");
    let (entry, other) = (cache.entry(&["key"]), fs::read(cache.entry(&["other"]).path).unwrap());
    let whole = fs::read(&entry.path).unwrap();
    let cut = (0..whole.len()).map(|len| whole[..len].to_vec());
    let changed = (0..whole.len()).map(|k| [&whole[..k], &[whole[k] ^ 1], &whole[k + 1..]].concat());
    for bad in cut.chain(changed).chain([other, [&whole[..], b"\n"].concat()]) {
        fs::write(&entry.path, bad).unwrap();
        assert_eq!(entry.read(), None);
    }
    store(&cache, "key", b"an image");
    assert_eq!(entry.read().unwrap(), b"an image");
}

#[test]
fn the_cache_keeps_to_its_bound_and_keeps_what_is_used() {
    let (root, bound) = (tempfile::tempdir().unwrap(), u64::from(SHARDS) * 4 * DISK_BLOCK);
    let cache = Cache::under(root.path(), bound);
    fs::write(root.path().join("notes.txt"), "not the cache's").unwrap();
    store(&cache, "favourite", &[1; 4000]);
    for k in 0..300 {
        files(&cache).iter().for_each(|file| backdate(file, 2));
        assert_eq!(cache.entry(&["favourite"]).read(), Some(vec![1; 4000]));
        store(&cache, &k.to_string(), &[2; 4000]);
    }
    assert_eq!(files(&cache).len() as u64 * DISK_BLOCK, bound);
    store(&cache, "too large", &vec![0; bound as usize]);
    assert_eq!((files(&cache).len() as u64 * DISK_BLOCK, cache.entry(&["too large"]).read()), (bound, None));
    assert!(root.path().join("notes.txt").exists());
}

#[test]
fn a_cache_that_cannot_be_written_keeps_nothing() {
    let file = NamedTempFile::new().unwrap();
    let cache = Cache::under(file.path(), MAX_BYTES);
    assert!(cache.entry(&["key"]).read().is_none() && cache.entry(&["key"]).draft().is_none());
}

#[test]
#[cfg(unix)]
fn the_cache_is_private_and_trusts_nothing_that_others_could_write() {
    use std::os::unix::fs::PermissionsExt;

    let root = tempfile::tempdir().unwrap();
    let cache = Cache::under(&root.path().join("new"), MAX_BYTES);
    store(&cache, "key", b"image");
    let entry = cache.entry(&["key"]);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(entry.path.ancestors().take(4).map(mode).collect::<Vec<_>>(), [0o600, 0o700, 0o700, 0o700]);
    for path in [&entry.path, &cache.folder] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
    }
    assert!(entry.read().is_none() && entry.draft().is_none());
}

#[test]
fn a_process_that_is_killed_as_it_writes_leaves_whole_entries_or_none() {
    const WRITER: &str = "GPUARRAY_TEST_WRITER";
    let image = |k: u8| vec![k; 1 << 20];
    if let Some(root) = std::env::var_os(WRITER) {
        let cache = Cache::under(root.as_ref(), MAX_BYTES);
        for k in (0..4).cycle().take(10_000) {
            let draft = cache.entry(&[&k.to_string()]).draft().unwrap();
            eprintln!("writing");
            draft.commit(&image(k));
        }
        return;
    }
    let root = tempfile::tempdir().unwrap();
    let cache = Cache::under(root.path(), MAX_BYTES);
    for round in 0..20 {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "killed_as_it_writes"]).env(WRITER, root.path());
        let mut writer = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(writer.stderr.take().unwrap()).lines();
        assert_eq!(lines.nth(round % 7).unwrap().unwrap(), "writing");
        std::thread::sleep(Duration::from_micros(300 * round as u64));
        writer.kill().and_then(|()| writer.wait()).unwrap();
        for k in 0..4 {
            let entry = cache.entry(&[&k.to_string()]);
            assert!(entry.read() == entry.path.exists().then(|| image(k)));
        }
    }
    assert!(files(&cache).len() > 4, "no writer left a draft");
    files(&cache).iter().for_each(|file| backdate(file, 2));
    (0..4).for_each(|k| store(&cache, &k.to_string(), &image(k)));
    assert_eq!(files(&cache).len(), 4);
}
