use std::cell::{Cell, RefCell};
use std::sync::Barrier;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::*;

type Swap = fn(&Path, &Path) -> io::Result<()>;
type Writer = fn(&Path, &str);

const SWAPS: [Swap; 2] = [swap::swap, swap::swap_in_steps];
const WRITERS: [Writer; 2] = [in_place, by_rename];

fn in_place(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
}

fn by_rename(path: &Path, text: &str) {
    fs::write(path.with_extension("theirs"), text).unwrap();
    fs::rename(path.with_extension("theirs"), path).unwrap();
}

fn old_file() -> (tempfile::TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("10-pods.conflist");
    fs::write(&path, "old").unwrap();
    (dir, path)
}

/// The file's content. Nothing else may be left in its directory.
#[track_caller]
fn only_file(path: &Path) -> String {
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    fs::read_to_string(path).unwrap()
}

fn mend(path: &Path, swap: &dyn Fn(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
    contest::replace(path, b"ours", &|old| old == b"old", swap)
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o7777
}

#[test]
fn an_unchanged_file_is_replaced_and_keeps_its_mode() {
    for swap in SWAPS {
        let (_dir, path) = old_file();
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        mend(&path, &swap).unwrap();
        assert_eq!((only_file(&path), mode(&path)), ("ours".into(), 0o640));
        assert_eq!(mend(&path, &swap).unwrap_err().to_string(), "it has changed in the meantime");
    }
}

#[test]
fn the_last_of_the_writers_that_land_before_each_swap_wins() {
    for (swap, writer) in SWAPS.into_iter().flat_map(|swap| WRITERS.map(|writer| (swap, writer))) {
        for updates in 1..=2 {
            let ((_dir, path), swaps) = (old_file(), Cell::new(0));
            let overtaken = |draft: &Path, path: &Path| {
                swaps.set(swaps.get() + 1);
                if swaps.get() <= updates {
                    writer(path, &format!("update {}", swaps.get()));
                }
                swap(draft, path)
            };
            assert!(mend(&path, &overtaken).is_err());
            assert_eq!(only_file(&path), format!("update {updates}"));
        }
    }
}

#[test]
fn a_writer_that_opened_the_file_before_the_swap_keeps_its_update() {
    let ((_dir, path), writer) = (old_file(), RefCell::new(None));
    let outcome = mend(&path, &|draft, path| {
        writer.borrow_mut().get_or_insert_with(|| File::options().write(true).open(path).unwrap());
        swap::swap(draft, path)
    });
    writer.take().unwrap().write_all(b"theirs").unwrap();
    assert_eq!((outcome.is_err(), only_file(&path)), (true, "theirs".into()));
}

#[test]
fn a_file_that_is_removed_meanwhile_stays_removed() {
    for swap in SWAPS {
        let (dir, path) = old_file();
        assert!(mend(&path, &|draft, path| fs::remove_file(path).and_then(|()| swap(draft, path))).is_err());
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_racing_writer_never_loses_its_update() {
    for (swap, writer) in SWAPS.into_iter().flat_map(|swap| WRITERS.map(|writer| (swap, writer))) {
        for round in 0..25 {
            let ((_dir, path), start) = (old_file(), Barrier::new(2));
            // The writer sets off from the last check, a little later in each round.
            let checks = Cell::new(0);
            let is_old = |old: &[u8]| {
                (checks.replace(1) == 0).then(|| start.wait());
                old == b"old"
            };
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    start.wait();
                    (0..round * 100).for_each(|_| std::hint::spin_loop());
                    writer(&path, "theirs");
                });
                _ = contest::replace(&path, b"ours", &is_old, &swap);
                // The writer is released even if the check was never reached, so the test cannot hang.
                is_old(b"");
            });
            assert_eq!(only_file(&path), "theirs", "round {round}");
        }
    }
}

#[test]
fn a_file_that_a_crash_left_aside_is_put_back() {
    let (_dir, path) = old_file();
    fs::rename(&path, beside(&path, "old")).unwrap();
    fs::write(beside(&path, "tmp"), "ours").unwrap();
    recover(&path);
    assert_eq!(only_file(&path), "old");
}

#[test]
fn a_new_file_is_created_under_its_own_name_for_selinux_to_label() {
    let dir = tempfile::tempdir().unwrap();
    let (path, inotify) = (dir.path().join("hostname"), Inotify::init(InitFlags::IN_CLOEXEC).unwrap());
    inotify.add_watch(dir.path(), AddWatchFlags::IN_CREATE).unwrap();
    replace(&path, Access::Inherited, |out| out.write_all(b"worker1\n")).unwrap();
    assert_eq!(inotify.read_events().unwrap()[0].name.as_deref(), path.file_name());
    assert_eq!((only_file(&path), mode(&path)), ("worker1\n".into(), 0o644));
}

#[test]
fn a_failed_write_leaves_things_as_they_were() {
    let (dir, path) = old_file();
    for access in [Access::Private, Access::Inherited] {
        for target in [&path, &dir.path().join("new")] {
            assert!(replace(target, access, |_| Err(ErrorKind::StorageFull.into())).is_err());
            assert_eq!(only_file(&path), "old");
        }
    }
    replace(&path, Access::Private, |out| out.write_all(b"secret")).unwrap();
    assert_eq!((only_file(&path), mode(&path)), ("secret".into(), 0o600));
}
