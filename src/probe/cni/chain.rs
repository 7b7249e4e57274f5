//! Follows a pod's ADD through a network's plugins and their delegates, without running it.

use std::path::PathBuf;
use std::rc::Rc;

use super::binary::{Answer, Answers, Binary, State};
use super::config::json::{Flaw, Json};
use super::config::{ConfigFile, Network, Plugin, is_valid_name};
use super::findings::*;
use super::node::Node;
use super::plugins::{self, Role};
use super::{denied, versions};
use crate::model::{Fault, Outcome, Severity, variant};

/// libcni's cache file is named `NETWORK-SANDBOX-eth0`, and a sandbox's ID has 64 characters.
const MAX_NAME_BYTES: usize = 255 - 70;
const MAX_CALLS: usize = 128;

/// Who runs a plugin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// The runtime, because the file lists it.
    List,
    /// The runtime, for every pod.
    Loopback,
    Plugin,
}

pub struct Use {
    pub binary: Binary,
    pub caller: Caller,
    /// The spec version that it is called with, and the file that says so.
    pub version: String,
    pub file: Rc<ConfigFile>,
}

/// What the plugins so far have given the pod.
#[derive(Default)]
pub struct Pod {
    pub has_result: bool,
    /// The plugin that made its interface.
    pub interface: Option<String>,
    pub has_address: bool,
    pub has_ipv6: bool,
    /// A plugin that we do not know has run, and may have done anything.
    pub opaque: bool,
}

pub struct Chain<'a> {
    pub node: &'a Node<'a>,
    answers: &'a mut Answers,
    pub found: Findings,
    pub uses: Vec<Use>,
    pub pod: Pod,
    /// Searched before the runtime's directories, below Multus.
    pub bin_dir: Option<PathBuf>,
    /// host-local's ranges come from something that we cannot see.
    pub ranges_are_hidden: bool,
    /// Whether every plugin is one whose options we know.
    pub understood: bool,
    pub depth: usize,
}

pub struct Verdict {
    pub found: Findings,
    /// False if the runtime refuses the file when it validates it.
    pub loads: bool,
    pub understood: bool,
    pub binaries: Vec<PathBuf>,
}

/// The pod's address comes from the `primary` network.
pub fn judge<'a>(node: &'a Node<'a>, answers: &'a mut Answers, network: &Network, primary: bool) -> Verdict {
    let mut chain = Chain {
        node,
        answers,
        found: Findings::default(),
        uses: Vec::new(),
        pod: Pod::default(),
        bin_dir: None,
        ranges_are_hidden: false,
        understood: true,
        depth: 0,
    };
    chain.walk(network, Caller::List, primary);
    if let Some(version) = node.loader.loopback_version() {
        chain.call("loopback", Caller::Loopback, version, &network.file);
    }
    chain.judge_binaries();
    denied::judge(node, &chain.uses, &mut chain.found);
    let versions_load = versions::judge(&mut chain, network);
    let is_broken = |used: &Use| used.binary.fault(node.root).is_some_and(|fault| is_fatal(&fault));
    let binaries_load = !chain.uses.iter().any(|used| used.caller == Caller::List && is_broken(used));
    Verdict {
        loads: !node.loader.validates() || (binaries_load && versions_load),
        understood: chain.understood,
        binaries: chain.uses.iter().filter_map(|used| Some(used.binary.path()?.into())).collect(),
        found: chain.found,
    }
}

impl Chain<'_> {
    pub fn walk(&mut self, network: &Network, caller: Caller, primary: bool) {
        self.pod = Pod::default();
        self.report(&network.file, check_name(&network.name));
        for plugin in &network.plugins {
            let mut plugin = plugin.clone();
            plugin.conf.set("name", network.name.clone());
            plugin.conf.set("cniVersion", Json::made(plugin.conf.at, network.version.as_str().into()));
            self.run(&plugin, caller);
            self.pod.has_result = true;
        }
        let Some(first) = network.plugins.first().filter(|_| primary && !self.pod.opaque) else { return };
        let error = match &self.pod.interface {
            None => "no plugin in it gives the pod an interface".into(),
            Some(plugin) if !self.pod.has_address => {
                format!("{plugin} has no ipam.type, so pods get no address")
            }
            Some(_) => return,
        };
        self.report(&first.file, Err(first.conf.flaw(error)));
    }

    pub fn run(&mut self, plugin: &Plugin, caller: Caller) {
        let result = self.find(plugin, plugin.conf.get("type"), caller).and_then(|binary| {
            let result = plugins::add(self, plugin, &binary);
            // What follows a failure is no cause of its own.
            self.pod.opaque |= result.is_err();
            result
        });
        self.report(&plugin.file, result);
    }

    /// The binary that `kind`, a value in `plugin`'s config, names.
    pub fn find(&mut self, plugin: &Plugin, kind: &Json, caller: Caller) -> Result<Binary, Flaw> {
        kind.require(!kind.text().contains('/'), "\"type\" must be a plugin's name, not a path")?;
        kind.require(kind.text().len() <= 255, "\"type\" is too long for a file name")?;
        Ok(self.call(kind.text(), caller, plugin.conf.get("cniVersion").text(), &plugin.file))
    }

    fn call(&mut self, name: &str, caller: Caller, version: &str, file: &Rc<ConfigFile>) -> Binary {
        let dirs: Vec<_> = self.bin_dir.iter().chain(&self.node.layout.cni.bin_dirs).cloned().collect();
        if self.uses.len() >= MAX_CALLS {
            self.found.fault(unreadable(&file.path, "the config has too many plugins to judge"));
            return Binary { name: name.into(), dirs, state: State::Unseen };
        }
        let binary = Binary::find(self.node, self.answers, name, dirs);
        if let Some(target) = binary.path().and_then(|path| self.node.root.canonical(path).ok()) {
            self.found.watch_beside(&target);
        }
        self.uses.push(Use { binary: binary.clone(), caller, version: version.into(), file: file.clone() });
        binary
    }

    /// Whether the plugin's binary holds `text`, if that can be told.
    pub fn mentions(&mut self, binary: &Binary, text: &'static str) -> Option<bool> {
        self.answers.mentions(self.node.root, binary.path()?, text)
    }

    fn report(&mut self, file: &ConfigFile, result: Result<(), Flaw>) {
        if let Err(flaw) = result {
            self.found.fault(file.fault(&flaw));
        }
    }

    /// For a config with which pods start, but not as they should.
    pub fn warn(&mut self, plugin: &Plugin, flaw: &Flaw) {
        self.found.fault(
            plugin.file.fault(flaw).severity(Severity::Warning).variant(variant::cni_config_invalid::UNFIT),
        );
    }

    fn judge_binaries(&mut self) {
        let mut faults: Vec<Fault> = Vec::new();
        for Use { binary, .. } in &self.uses {
            let name = format!("CNI plugin {}", binary.name);
            match &binary.state {
                State::Found(path, Answer::Supports(versions)) => {
                    let detail = format!("{}, spec {}", path.display(), versions::span(versions));
                    self.found.row(&name, Outcome::Pass, detail);
                }
                State::Found(path, Answer::Broken { error, .. }) => {
                    self.found.row(&name, Outcome::Fail, format!("{}: {error}", path.display()));
                }
                State::Missing => self.found.row(&name, Outcome::Fail, "not found"),
                State::Found(path, Answer::Unknown(why)) => {
                    let detail = format!("{} is there, but {why}", path.display());
                    self.found.cannot_judge(&[EXEC_FAILED, VERSION_UNSUPPORTED], &name, detail);
                }
                State::Unreadable(..) | State::Unseen => {
                    let reasons = [PLUGIN_MISSING, EXEC_FAILED, VERSION_UNSUPPORTED];
                    self.found.cannot_judge(&reasons, &name, "the plugins cannot be seen");
                }
            }
            faults.extend(binary.fault(self.node.root));
        }
        // When all fail in one way, as with the wrong directory or architecture, that is one cause.
        let kind = |fault: &Fault| (fault.reason.clone(), fault.fields.get("error").cloned());
        if faults.len() == self.uses.len() && faults.windows(2).all(|pair| kind(&pair[0]) == kind(&pair[1])) {
            let mut names: Vec<_> = self.uses.iter().map(|used| used.binary.name.as_str()).collect();
            names.dedup();
            faults.truncate(1);
            if let ([fault], [first, others @ ..]) = (&mut faults[..], &names[..])
                && !others.is_empty()
            {
                fault.fields.insert("plugins".into(), format!("{first} (like {})", others.join(", ")));
            }
        }
        faults.into_iter().for_each(|fault| self.found.fault(fault));
    }
}

fn check_name(name: &Json) -> Result<(), Flaw> {
    name.require(!name.text().is_empty(), "the network has no name")?;
    name.require(
        is_valid_name(name.text()),
        "the network's name must start with a letter or digit, and hold only those and _.-",
    )?;
    name.require(
        name.text().len() <= MAX_NAME_BYTES,
        format!("the network's name is over {MAX_NAME_BYTES} bytes"),
    )
}

/// Whether the network gives a pod nothing but `lo`.
pub fn is_only_loopback(network: &Network) -> bool {
    network.plugins.iter().all(|plugin| plugins::role(plugin.kind()) == Role::Loopback)
}
