//! Asks the kernel whether SELinux would let a process run a file.
//!
//! The log cannot tell. A policy audits no refusal to `stat` most files, and the program then calls them absent.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::Root;

const SELINUXFS: &str = "/sys/fs/selinux";
/// The flag of a decision for a domain that is permissive by itself.
const PERMISSIVE: u32 = 1;
const MAX_DECISION_BYTES: u64 = 256;

/// Whether the node enforces a policy. It gives nothing where SELinux is off or out of sight.
pub fn is_enforcing(root: &Root) -> Option<bool> {
    root.is_live().then(|| number(root, "enforce").ok()).flatten().map(|mode| mode == 1)
}

/// The security context of a process, with what the kernel has said about it so far.
pub struct Domain<'a> {
    root: &'a Root,
    pub context: String,
    search: Permission,
    execute: Permission,
    getattr: Permission,
    /// Plugins share their directories and their labels, so few questions are new.
    answers: BTreeMap<(String, &'static str), bool>,
}

/// A permission with the numbers that the loaded policy gives it and its class.
#[derive(Clone, Copy)]
struct Permission {
    name: &'static str,
    class: u32,
    number: u32,
}

#[derive(Debug, PartialEq)]
pub struct Denial {
    /// The file, or a directory on the way to it.
    pub path: PathBuf,
    pub label: String,
    pub permission: &'static str,
}

impl<'a> Domain<'a> {
    pub fn of(root: &'a Root, pid: u32) -> io::Result<Self> {
        let permission = |class: &str, name| {
            let index = number(root, &format!("class/{class}/index"))?;
            io::Result::Ok(Permission {
                name,
                class: index,
                number: number(root, &format!("class/{class}/perms/{name}"))?,
            })
        };
        Ok(Self {
            root,
            context: root
                .read_text(format!("/proc/{pid}/attr/current"))?
                .trim_end_matches(['\0', '\n'])
                .into(),
            search: permission("dir", "search")?,
            execute: permission("file", "execute")?,
            getattr: permission("file", "getattr")?,
            answers: BTreeMap::new(),
        })
    }

    /// What stops the process from finding and executing `file`.
    pub fn denial_to_run(&mut self, file: &Path) -> io::Result<Option<Denial>> {
        let file = self.root.canonical(file)?;
        for (path, permission) in self.needs_to_run(&file) {
            let label = xattr::get(self.root.join(path), "security.selinux")?;
            let label = label.ok_or_else(|| io::Error::other(format!("{} has no label", path.display())))?;
            let label = String::from_utf8_lossy(&label).trim_end_matches('\0').to_owned();
            if self.is_denied(&label, permission)? {
                return Ok(Some(Denial { path: path.into(), label, permission: permission.name }));
            }
        }
        Ok(None)
    }

    /// Each object with a permission, in the order in which the kernel checks them.
    fn needs_to_run<'f>(&self, file: &'f Path) -> Vec<(&'f Path, Permission)> {
        let directories: Vec<_> = file.ancestors().skip(1).map(|dir| (dir, self.search)).collect();
        directories.into_iter().rev().chain([(file, self.execute), (file, self.getattr)]).collect()
    }

    fn is_denied(&mut self, label: &str, permission: Permission) -> io::Result<bool> {
        let question = (label.to_owned(), permission.name);
        if let Some(answer) = self.answers.get(&question) {
            return Ok(*answer);
        }
        // The kernel answers on the descriptor that asked, and asking changes nothing.
        let mut access =
            File::options().read(true).write(true).open(self.root.resolve(format!("{SELINUXFS}/access"))?)?;
        access.write_all(format!("{} {label} {}", self.context, permission.class).as_bytes())?;
        let mut decision = String::new();
        access.take(MAX_DECISION_BYTES).read_to_string(&mut decision)?;
        let answer = denies(&decision, permission.number)
            .ok_or_else(|| io::Error::other("its answer cannot be read"))?;
        self.answers.insert(question, answer);
        Ok(answer)
    }
}

/// The type in `user:role:type:level`.
pub fn type_of(context: &str) -> &str {
    context.split(':').nth(2).unwrap_or(context)
}

fn number(root: &Root, name: &str) -> io::Result<u32> {
    root.read_text(format!("{SELINUXFS}/{name}"))?.trim().parse().map_err(io::Error::other)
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
    use crate::host::scratch::Scratch;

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

    fn enforcing() -> Scratch {
        let node = Scratch::stopped("kubeadm");
        node.write("/proc/7/attr/current", "system_u:system_r:container_runtime_t:s0\0");
        node.write("/sys/fs/selinux/enforce", "1");
        for name in
            ["dir/index", "dir/perms/search", "file/index", "file/perms/execute", "file/perms/getattr"]
        {
            node.write(&format!("/sys/fs/selinux/class/{name}"), "6\n");
        }
        node
    }

    #[test]
    fn the_outermost_directory_is_judged_first() {
        let node = enforcing();
        let needs = Domain::of(&node.root, 7).unwrap().needs_to_run(Path::new("/opt/ptp"));
        let needs: Vec<_> =
            needs.iter().map(|(path, it)| format!("{} {}", it.name, path.display())).collect();
        assert_eq!(needs, ["search /", "search /opt", "execute /opt/ptp", "getattr /opt/ptp"]);
    }

    #[test]
    fn only_a_live_node_enforces() {
        assert_eq!(is_enforcing(&Scratch::stopped("kubeadm").root), None);
        let node = enforcing();
        assert_eq!(is_enforcing(&node.root), Some(true));
        assert_eq!(is_enforcing(&Root::at(node.root.dir(), false).unwrap()), None);
        node.write("/sys/fs/selinux/enforce", "0");
        assert_eq!(is_enforcing(&node.root), Some(false));
    }

    #[test]
    fn a_question_that_gets_no_answer_is_an_error() {
        let node = enforcing();
        let mut domain = Domain::of(&node.root, 7).unwrap();
        assert_eq!(type_of(&domain.context), "container_runtime_t");
        assert!(domain.denial_to_run(Path::new("/proc/7/attr/current")).is_err());
    }
}
