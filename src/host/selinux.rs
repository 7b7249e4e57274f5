//! Asks the kernel whether SELinux would let a process run a file.
//!
//! The log cannot tell. A policy audits no refusal to `stat` most files, and the program then calls them absent.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use super::Root;

const SELINUXFS: &str = "/sys/fs/selinux";
/// The flag of a decision for a domain that is permissive by itself.
const PERMISSIVE: u32 = 1;
const MAX_DECISION_BYTES: u64 = 256;

/// The security context of a process on a node that enforces its policy.
pub struct Domain<'a> {
    root: &'a Root,
    pub context: String,
}

#[derive(Debug, PartialEq)]
pub struct Denial {
    /// The file, or a directory on the way to it.
    pub path: PathBuf,
    pub label: String,
    pub permission: &'static str,
}

impl<'a> Domain<'a> {
    /// Gives nothing where SELinux is off, permissive or out of sight.
    pub fn of(root: &'a Root, pid: u32) -> Option<Self> {
        if !root.is_live() || number(root, "enforce")? != 1 {
            return None;
        }
        let context = root.read_text(format!("/proc/{pid}/attr/current")).ok()?;
        Some(Self { root, context: context.trim_end_matches(['\0', '\n']).into() })
    }

    /// What stops the process from finding and executing `file`. A question that gets no answer is no denial.
    pub fn denial_to_run(&self, file: &Path) -> Option<Denial> {
        let file = self.root.canonical(file).ok()?;
        needs_to_run(&file).find_map(|(path, class, permission)| {
            let label = xattr::get(self.root.join(path), "security.selinux").ok()??;
            let label = String::from_utf8_lossy(&label).trim_end_matches('\0').to_owned();
            self.is_denied(&label, class, permission)?.then(|| Denial {
                path: path.into(),
                label,
                permission,
            })
        })
    }

    fn is_denied(&self, label: &str, class: &str, permission: &str) -> Option<bool> {
        let index = number(self.root, &format!("class/{class}/index"))?;
        let permission = number(self.root, &format!("class/{class}/perms/{permission}"))?;
        // The kernel answers on the descriptor that asked, and asking changes nothing.
        let path = self.root.resolve(format!("{SELINUXFS}/access")).ok()?;
        let mut access = File::options().read(true).write(true).open(path).ok()?;
        access.write_all(format!("{} {label} {index}", self.context).as_bytes()).ok()?;
        let mut decision = String::new();
        access.take(MAX_DECISION_BYTES).read_to_string(&mut decision).ok()?;
        denies(&decision, permission)
    }
}

/// The type in `user:role:type:level`.
pub fn type_of(context: &str) -> &str {
    context.split(':').nth(2).unwrap_or(context)
}

fn number(root: &Root, name: &str) -> Option<u32> {
    root.read_text(format!("{SELINUXFS}/{name}")).ok()?.trim().parse().ok()
}

/// Each object with its class and a permission, in the order in which the kernel checks them.
fn needs_to_run(file: &Path) -> impl Iterator<Item = (&Path, &'static str, &'static str)> {
    let directories: Vec<_> = file.ancestors().skip(1).map(|dir| (dir, "dir", "search")).collect();
    directories.into_iter().rev().chain([(file, "file", "execute"), (file, "file", "getattr")])
}

/// A decision has six numbers. The first has a bit for each permission that is allowed, and the last holds flags.
fn denies(decision: &str, permission: u32) -> Option<bool> {
    let field = |index| u32::from_str_radix(decision.split_whitespace().nth(index)?, 16).ok();
    let bit = 1_u32.checked_shl(permission.checked_sub(1)?)?;
    Some(field(0)? & bit == 0 && field(5)? & PERMISSIVE == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GETATTR: u32 = 5;
    const EXECUTE: u32 = 15;

    #[test]
    fn only_an_enforced_refusal_is_a_denial() {
        for (decision, permission, verdict) in [
            ("4054453 ffffffff 0 fbffbfef 1 0", EXECUTE, Some(false)),
            ("40053 ffffffff 0 ffffffef 1 0", GETATTR, Some(false)),
            ("40053 ffffffff 0 ffffffef 1 0", EXECUTE, Some(true)),
            ("0 ffffffff 0 ffffffef 1 0", GETATTR, Some(true)),
            ("0 ffffffff 0 ffffffef 1 1", GETATTR, Some(false)),
            ("0 ffffffff", GETATTR, None),
            ("0 ffffffff 0 ffffffef 1 0", 0, None),
            ("0 ffffffff 0 ffffffef 1 0", 33, None),
        ] {
            assert_eq!(denies(decision, permission), verdict, "{decision}, {permission}");
        }
    }

    #[test]
    fn the_outermost_directory_is_judged_first() {
        let paths: Vec<_> = needs_to_run(Path::new("/opt/ptp")).map(|(path, ..)| path).collect();
        assert_eq!(paths, ["/", "/opt", "/opt/ptp", "/opt/ptp"].map(Path::new));
    }

    #[test]
    fn a_process_has_a_domain_only_on_a_live_node_that_enforces() {
        let dir = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            std::fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(dir.path().join(path), text).unwrap();
        };
        let context = |live| Domain::of(&Root::at(dir.path(), live).unwrap(), 7).map(|it| it.context);
        write("proc/7/attr/current", "system_u:system_r:container_runtime_t:s0\0");
        assert_eq!(context(true), None);
        write("sys/fs/selinux/enforce", "0");
        assert_eq!(context(true), None);
        write("sys/fs/selinux/enforce", "1");
        assert_eq!(context(true).as_deref().map(type_of), Some("container_runtime_t"));
        assert_eq!(context(false), None);
    }
}
