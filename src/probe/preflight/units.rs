//! Would systemd start the unit, and get as far as running its command?

use std::path::{Path, PathBuf};

use super::boot::{Boot, is_masked, lasting_dirs, unit_file};
use super::findings::{Findings, NOT_STARTED, Stop, UNIT, Verdict, fault, unknown};
use super::question::is_volatile;
use super::{Question, programs};
use crate::host::discover::{Directive, Service, service, words};
use crate::model::Fault;
use crate::model::variant::{unit_not_started_at_boot, unit_would_fail};

/// On the images of EKS, GKE and kOps, these configure the kubelet at each boot and then start it.
const LAUNCHERS: [&str; 5] = [
    "nodeadm-run.service",
    "kube-node-configuration.service",
    "kube-master-configuration.service",
    "kubernetes.target",
    "kops-configuration.service",
];
const GENERATED: [&str; 4] = [
    "/run/systemd/system",
    "/run/systemd/transient",
    "/run/systemd/generator",
    "/run/systemd/generator.late",
];

/// Says whether the unit's command would run once the unit is started.
pub fn judge(question: &Question<'_>, boot: &Boot, role: &str, unit: &str, found: &mut Findings) -> bool {
    let (service, unreadable) = service(question.root(), unit);
    lasting_dirs().for_each(|dir| question.note(dir.join(format!("{unit}.d"))));
    let is_started = found.add(&format!("{role} at boot"), at_boot(question, boot, unit, &service));
    if unit_file(question, unit).is_none() || is_masked(question, unit) {
        return is_started;
    }
    let verdict = match unreadable.first() {
        Some(path) => unknown(format!("{} cannot be read", path.display())),
        None => loads(question, unit, &service),
    };
    found.add(&format!("{role} unit"), verdict)
}

fn at_boot(question: &Question<'_>, boot: &Boot, unit: &str, service: &Service) -> Verdict {
    let fails = |flaw: &str| fault(NOT_STARTED, format!("{unit} {flaw}")).field("unit", unit);
    let sees_all = || {
        ["/etc/systemd/system", "/usr/lib/systemd/system"]
            .iter()
            .try_for_each(|dir| question.must_see(Path::new(dir)))
    };
    if is_masked(question, unit) {
        return Err(fails("is masked").variant(unit_not_started_at_boot::MASKED).into());
    }
    if unit_file(question, unit).is_none() {
        sees_all()?;
        if let Some(dir) = GENERATED.iter().find(|dir| question.root().exists(Path::new(dir).join(unit))) {
            return unknown(format!(
                "{unit} is in {dir}, so it is there after a reboot only if something writes it again"
            ));
        }
        return Err(fails("is missing: it has no unit file any more")
            .variant(unit_not_started_at_boot::GONE)
            .into());
    }
    if boot.starts(unit) {
        return Ok(format!("{} pulls in {unit}", boot.target));
    }
    if let Some(launcher) = LAUNCHERS.iter().find(|launcher| boot.starts(launcher)) {
        return Ok(format!("{launcher} starts {unit}"));
    }
    if boot.runs(&["systemctl", "start", unit.trim_end_matches(".service")]) {
        return Ok(format!("another unit's command starts {unit}"));
    }
    sees_all()?;
    if !boot.is_usual() {
        let fault = fails(&format!("is not enabled for {}, the default target", boot.target));
        return Err(fault
            .field("unit", "default.target")
            .variant(unit_not_started_at_boot::OTHER_TARGET)
            .into());
    }
    if service.all("WantedBy").is_empty() && service.all("RequiredBy").is_empty() {
        return unknown(format!(
            "{unit} cannot be enabled and no unit pulls it in, so only a script could start it"
        ));
    }
    Err(fails("is disabled").into())
}

fn loads(question: &Question<'_>, unit: &str, service: &Service) -> Verdict {
    let fails = |line: &Directive, flaw: String| -> Fault {
        let fault = fault(UNIT, flaw).field("unit", unit).field("path", line.file.display());
        fault.evidence(line.file.display(), format!("{}={}", line.key, line.value))
    };
    let is_oneshot = service.all("Type").last().is_some_and(|line| line.value == "oneshot");
    match service.all("ExecStart").as_slice() {
        [] if !is_oneshot => {
            return Err(fault(UNIT, "it has no ExecStart= command").field("unit", unit).into());
        }
        [_, .., last] if !is_oneshot => {
            let flaw = format!("{} gives it more than one ExecStart= command", last.file.display());
            return Err(fails(last, flaw).variant(unit_would_fail::SECOND_COMMAND).into());
        }
        _ => {}
    }
    // What cannot be judged must not hide a later line that is certain to fail.
    let mut doubt = None;
    let keys = [
        "Requires",
        "BindsTo",
        "ConditionPathExists",
        "AssertPathExists",
        "EnvironmentFile",
        "WorkingDirectory",
        "ExecStartPre",
        "ExecStart",
    ];
    for line in keys.iter().flat_map(|key| service.all(key)) {
        match flaw(question, unit, line) {
            Ok(Some(flaw)) => return Err(fails(line, flaw).into()),
            Ok(None) => {}
            Err(stop) => _ = doubt.get_or_insert(stop),
        }
    }
    if let Some(line) = service.directives.iter().find(|line| is_volatile(&line.file)) {
        return unknown(format!(
            "a reboot discards {}, and it was judged with that file",
            line.file.display()
        ));
    }
    doubt.map_or_else(|| Ok(format!("{unit} has its programs and its environment files")), Err)
}

fn flaw(question: &Question<'_>, unit: &str, line: &Directive) -> Result<Option<String>, Stop> {
    let value = line.value.replace("%N", unit.trim_end_matches(".service"));
    let absent = |what: &str| {
        let path = Path::new(&value);
        let is_literal = path.is_absolute() && !value.contains(['%', '*', '?', '[']);
        Ok((is_literal && question.lacks(path)?).then(|| format!("{what} {value} does not exist")))
    };
    match line.key.as_str() {
        "Requires" | "BindsTo" => {
            let runtime = question.next.layout.runtime.unit.as_deref();
            // The runtime's unit has a check of its own, and systemd makes mounts, devices and instances itself.
            let is_plain = |name: &&str| {
                name.ends_with(".service") && !name.contains(['@', '%', '/']) && Some(*name) != runtime
            };
            for name in value.split_whitespace().filter(is_plain) {
                if is_masked(question, name) {
                    return Ok(Some(format!("it requires {name}, which is masked")));
                }
                let is_generated =
                    GENERATED.iter().any(|dir| question.root().exists(Path::new(dir).join(name)));
                if unit_file(question, name).is_none()
                    && !is_generated
                    && question.lacks(&Path::new("/usr/lib/systemd/system").join(name))?
                {
                    return Ok(Some(format!("it requires {name}, which does not exist")));
                }
            }
            Ok(None)
        }
        "EnvironmentFile" => {
            question.note(value.trim_start_matches('-'));
            absent("its environment file")
        }
        "WorkingDirectory" => absent("its working directory"),
        "ExecStartPre" | "ExecStart" => {
            let command = value.trim_start_matches(['-', '@', '+', '!', ':']);
            let may_fail = line.key == "ExecStartPre"
                && value.strip_suffix(command).is_some_and(|prefix| prefix.contains('-'));
            let program =
                words(command).into_iter().next().filter(|word| !may_fail && !word.contains(['$', '%']));
            match program.map(PathBuf::from) {
                Some(program) if program.ends_with("false") => Ok(Some(format!(
                    "its {}= command is {}, which always fails",
                    line.key,
                    program.display()
                ))),
                Some(program) => {
                    Ok(programs::flaw(question, &program, &[])?.map(|flaw| format!("its program {flaw}")))
                }
                None => Ok(None),
            }
        }
        key => match value.strip_prefix('!') {
            Some(path) if !is_volatile(Path::new(path)) => {
                question.note(path);
                Ok(question.root().exists(path).then(|| format!("{path} exists, which its {key}= forbids")))
            }
            _ => absent(&format!("its {key}= is not met:")),
        },
    }
}
