//! Finds a plugin's binary as libcni does, and judges whether it would run.

mod answers;
mod build_note;
mod call;

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, statvfs};

pub use self::answers::Answers;
use self::build_note::reference_name;
pub use self::call::Answer;
use self::call::Setting;
use super::findings::{EXEC_FAILED, PLUGIN_MISSING, unreadable};
use super::node::Node;
use crate::host::Root;
use crate::host::exec::format::{Format, Machine, format};
use crate::host::exec::{self, Refusal};
use crate::model::{Fault, Wait, variant};

#[derive(Clone)]
pub enum State {
    Missing,
    /// Its place was not copied, or is not mounted.
    Unseen,
    Unreadable(PathBuf, String),
    Found(PathBuf, Answer),
}

#[derive(Clone)]
pub struct Binary {
    pub name: String,
    pub dirs: Vec<PathBuf>,
    pub state: State,
}

impl Binary {
    pub fn find(node: &Node<'_>, answers: &mut Answers, name: &str, dirs: Vec<PathBuf>) -> Self {
        let root = node.root;
        let state = dirs.iter().map(|dir| dir.join(name)).find_map(|path| {
            let answer = match root.metadata(&path) {
                Ok(file) if file.is_file() => examine(node, answers, &path, &file),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
                _ => return None,
            };
            Some(match answer {
                Ok(answer) => State::Found(path, answer),
                Err(error) => State::Unreadable(path, error.to_string()),
            })
        });
        // A link in a copy may lead to what was not copied.
        let is_link = |dir: &PathBuf| root.resolve(dir).is_ok_and(|dir| dir.join(name).is_symlink());
        let has_files = |dir: &PathBuf| root.list(dir).is_ok_and(|names| !names.is_empty());
        let absent = || match root.is_live() {
            true if dirs.iter().all(|dir| root.sees(dir.join(name))) => State::Missing,
            false if dirs.iter().any(has_files) && !dirs.iter().any(is_link) => State::Missing,
            _ => State::Unseen,
        };
        Self { name: name.into(), state: state.unwrap_or_else(absent), dirs }
    }

    pub fn path(&self) -> Option<&Path> {
        if let State::Found(path, _) = &self.state { Some(path) } else { None }
    }

    /// Which reference plugin the file was built as, whatever it is installed as.
    pub fn built_as(&self, root: &Root) -> Option<String> {
        reference_name(&root.open(self.path()?).ok()?)
    }

    /// The name of the file at the end of its links.
    pub fn target_name(&self, root: &Root) -> Option<String> {
        Some(root.canonical(self.path()?).ok()?.file_name()?.to_str()?.into())
    }

    pub fn versions(&self) -> Option<&[String]> {
        if let State::Found(_, Answer::Supports(versions)) = &self.state { Some(versions) } else { None }
    }

    /// Whether it is known to have this spec version, which also dates it.
    pub fn has(&self, version: &str) -> bool {
        self.versions().is_some_and(|versions| versions.iter().any(|known| known == version))
    }

    /// Whether it is known to be older than this spec version.
    pub fn predates(&self, version: &str) -> bool {
        self.versions().is_some() && !self.has(version)
    }

    pub fn fault(&self, root: &Root) -> Option<Fault> {
        let fault = match &self.state {
            State::Missing => self.missing(root),
            State::Unreadable(path, error) => return Some(unreadable(path, error)),
            State::Found(path, Answer::Broken { error, output }) => Fault::new(EXEC_FAILED)
                .variant(variant::cni_plugin_exec_failed::SEEN_IN_FILE)
                .field("binary", path.display())
                .field("error", error)
                .evidence(path.display(), if output.is_empty() { error } else { output }),
            _ => return None,
        };
        Some(fault.field("plugin", &self.name).field("plugins", &self.name).wait(Wait::Absent))
    }

    fn missing(&self, root: &Root) -> Fault {
        let dirs: Vec<_> = self.dirs.iter().map(|dir| dir.to_string_lossy()).collect();
        let fault = Fault::new(PLUGIN_MISSING).field("bin_dirs", dirs.join(", "));
        let holds_it = |dir: &PathBuf| root.metadata(dir.join(&self.name)).is_ok_and(|it| it.is_file());
        let Some(other) = crate::host::distributions::cni_bin_dirs().find(holds_it) else {
            return fault.variant(variant::cni_plugin_missing::NOT_IN_BIN_DIRS);
        };
        fault
            .variant(variant::cni_plugin_missing::IN_ANOTHER_DIR)
            .field("found_in", other.display())
            .field("bin_dir", dirs.last().map_or("/opt/cni/bin", |dir| dir))
    }
}

fn examine(node: &Node<'_>, answers: &mut Answers, path: &Path, file: &Metadata) -> io::Result<Answer> {
    let root = node.root;
    if file.mode() & 0o111 == 0 {
        return Ok(Answer::broken("it is not executable"));
    }
    let format = format(&root.open(path)?)?;
    let setting = match format {
        _ if root.is_own() => Setting::Node,
        Format::Elf { loader: Some(_), .. } => Setting::Bare,
        _ if !Path::new("/bin/sh").exists() => Setting::Bare,
        _ => Setting::OtherRoot,
    };
    let interpreter = match format {
        Format::Unusable(error) => return Ok(Answer::broken(error)),
        Format::Script { interpreter } => Some(interpreter),
        Format::Elf { machine, loader, .. } => match node_machine(root) {
            Some(own) if !own.runs(machine) => {
                return Ok(Answer::broken(format!("it is built for {}, not {}", machine.name(), own.name())));
            }
            _ => loader,
        },
    };
    if !root.is_live() {
        return Ok(Answer::Unknown(Refusal::Copy.to_string()));
    }
    // A root without a shell is only part of the node, and what it lacks proves nothing.
    if let Some(absent) = interpreter.as_ref().filter(|interpreter| node.lacks(interpreter))
        && (root.is_own() || root.exists("/bin/sh"))
    {
        return Ok(Answer::broken(format!("its interpreter {} is missing", absent.display())));
    }
    let program = root.resolve(path)?;
    if statvfs(&program).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOEXEC)) {
        return Ok(match node.is_noexec(&root.canonical(path)?) {
            true => Answer::broken("its file system is mounted noexec"),
            false => Answer::Unknown("it is mounted noexec for nodehound".into()),
        });
    }
    match exec::command(root, path) {
        Ok(command) => Ok(answers.ask(path, file, setting, command)),
        Err(Refusal::Unreadable(error)) => Err(error),
        Err(refusal) => Ok(Answer::Unknown(refusal.to_string())),
    }
}

fn node_machine(root: &Root) -> Option<Machine> {
    if root.is_live() {
        return Machine::own();
    }
    match format(&root.open("/bin/sh").ok()?).ok()? {
        Format::Elf { machine, .. } => Some(machine),
        _ => None,
    }
}
