//! Could the kernel run a program that a unit or a config names?

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Question;
use super::findings::Stop;
use crate::host::exec::format::{Format, Machine, format};

/// Where systemd looks for a command, and the PATH that it gives a service.
const PATH: [&str; 6] = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// What is wrong, as a clause that begins with the program's name. `dirs` are searched besides the usual ones.
pub fn flaw(question: &Question<'_>, program: &Path, dirs: &[PathBuf]) -> Result<Option<String>, Stop> {
    let root = question.root();
    let dirs = dirs.iter().map(PathBuf::as_path).chain(PATH.iter().map(Path::new));
    let mut present = Vec::new();
    // Joining an absolute path yields that path.
    for path in dirs.map(|dir| dir.join(program)) {
        question.note(&path);
        present
            .extend(root.metadata(&path).ok().map(|file| (path, file.is_file() && file.mode() & 0o111 != 0)));
    }
    let Some((path, is_executable)) =
        present.iter().find(|(_, is_executable)| *is_executable).or(present.first())
    else {
        PATH.iter().take(4).try_for_each(|dir| question.lacks(&Path::new(dir).join(program)).map(drop))?;
        let flaw = if program.is_absolute() {
            "does not exist"
        } else {
            "is missing from every directory of the PATH"
        };
        return Ok(Some(format!("{} {flaw}", program.display())));
    };
    question.must_see(path)?;
    let flaw = match root.open(path).and_then(|file| format(&file)) {
        _ if !is_executable => "is not executable".into(),
        Ok(Format::Unusable(flaw)) => format!("cannot be run: {flaw}"),
        Ok(Format::Script { interpreter }) if root.is_own() && question.lacks(&interpreter)? => {
            format!("needs {}, which does not exist", interpreter.display())
        }
        Ok(Format::Elf { machine, .. }) if Machine::own().is_some_and(|own| !own.runs(machine)) => {
            format!("is built for {}", machine.name())
        }
        _ => return Ok(None),
    };
    Ok(Some(format!("{} {flaw}", path.display())))
}
