//! The programs that the runtime runs for each container: the OCI runtime, and containerd's shim.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::settings::InEffect;
use crate::host::exec::format::{Format, format};
use crate::host::{Root, Snapshot, is_absent};
use crate::model::{Check, Fault, Outcome, ProbeReport, Wait};
use crate::probe::Look;
use crate::probe::liveness::{Process, changed_at};

pub const UNUSABLE: &str = "OciRuntimeUnusable";
const ROW: &str = "OCI runtime";
/// The PATH that systemd gives a service.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, PartialEq)]
enum Found {
    Usable(PathBuf),
    /// The file if there is one, and what is wrong.
    Unusable(Option<PathBuf>, String),
    Unseen,
}

pub fn judge(
    look: &Look<'_>,
    node: &Snapshot,
    process: &Process,
    in_effect: &InEffect,
    report: &mut ProbeReport,
) {
    let Some(oci_runtime) = &in_effect.oci_runtime else { return };
    let own_root = process.own_root(&node.root);
    let root = own_root.as_ref().unwrap_or(&node.root);
    let environment = node.root.read_text(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
    let path = environment.split('\0').find_map(|entry| entry.strip_prefix("PATH="));
    let mut dirs: Vec<_> = path.unwrap_or(USUAL_PATH).split(':').map(Path::new).collect();
    let mut usable = Vec::new();
    for program in [oci_runtime].into_iter().chain(&in_effect.shim) {
        let (outcome, detail) = match find(root, program, &dirs) {
            Found::Usable(file) => {
                usable.push(file);
                // containerd also looks for its shim beside itself.
                dirs.extend(node.layout.runtime.binary.as_deref().and_then(Path::parent));
                continue;
            }
            Found::Unusable(file, flaw)
                if own_root.is_some() && (path.is_some() || program.is_absolute()) =>
            {
                let binary = file.as_ref().unwrap_or(program).display();
                report.faults.push(
                    Fault::new(UNUSABLE).field("binary", &binary).field("error", &flaw).wait(Wait::Absent),
                );
                (Outcome::Fail, format!("{binary}: {flaw}"))
            }
            Found::Unusable(..) | Found::Unseen => {
                report.unknown.push(UNUSABLE.into());
                let hint = if node.root.is_own() {
                    "that takes root"
                } else {
                    "the chart's runtimeSocket=true allows that"
                };
                (
                    Outcome::Unknown,
                    format!(
                        "{} was not found, and the runtime's own files cannot be seen; {hint}",
                        program.display()
                    ),
                )
            }
        };
        return report.checked.push(Check::new(ROW, outcome, detail));
    }
    // The lines may be about a library or another handler's program, so they stand until something has changed.
    let changed =
        usable.iter().filter_map(|file| changed_at(root, file)).chain([process.started_at(node.now())]).max();
    report.passed.extend(
        look.known.logged.get(UNUSABLE).filter(|lines| Some(lines.last) <= changed).map(|_| UNUSABLE.into()),
    );
    report.checked.extend(usable.first().map(|file| Check::new(ROW, Outcome::Pass, file.display())));
}

/// Looks as Go's `exec.LookPath` does, which passes over a file that nobody may execute.
fn find(root: &Root, program: &Path, dirs: &[&Path]) -> Found {
    let dirs = if program.is_absolute() { &[Path::new("/")] } else { dirs };
    let mut unexecutable = None;
    for file in dirs.iter().map(|dir| dir.join(program)) {
        match root.metadata(&file) {
            Ok(found) if found.is_file() && found.mode() & 0o111 != 0 => {
                return match root.open(&file).and_then(|opened| format(&opened)) {
                    Ok(Format::Unusable(flaw)) => Found::Unusable(Some(file), flaw.into()),
                    _ => Found::Usable(file),
                };
            }
            Ok(_) => _ = unexecutable.get_or_insert(file),
            Err(error) if is_absent(&error) => {}
            Err(_) => return Found::Unseen,
        }
    }
    let flaw = match unexecutable {
        Some(_) => "it is not executable",
        None if program.is_absolute() => "it does not exist",
        None => "it is missing from every directory of the runtime's PATH",
    };
    Found::Unusable(unexecutable, flaw.into())
}

#[cfg(test)]
mod tests {
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::host::scratch::Scratch;

    #[test]
    fn the_first_executable_file_counts() {
        let node = Scratch::stopped("kubeadm");
        let found = || find(&node.root, Path::new("runc"), &[Path::new("/first"), Path::new("/second")]);
        let put = |path: &str, text, mode| {
            node.write(path, text);
            set_permissions(node.path(path), Permissions::from_mode(mode)).unwrap();
        };
        assert!(matches!(found(), Found::Unusable(None, _)));
        put("/first/runc", "#!/bin/sh\n", 0o644);
        assert_eq!(found(), Found::Unusable(Some("/first/runc".into()), "it is not executable".into()));
        put("/second/runc", "#!/bin/sh\n", 0o755);
        assert_eq!(found(), Found::Usable("/second/runc".into()));
        put("/first/runc", "", 0o755);
        assert_eq!(found(), Found::Unusable(Some("/first/runc".into()), "the file is empty".into()));
    }
}
