//! Reads one config file as libcni does.

mod excerpt;
pub mod json;
pub mod shape;

use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::errno::Errno;

use self::json::{BOM, Flaw, Json, ParseError, Value};
use self::shape::{DNS, Shape, Struct, TEXTS};
use super::findings::{INVALID, unreadable};
use super::loader::{Loader, SPEC_VERSIONS};
use crate::host::{Root, Version, is_absent};
use crate::model::{Fault, Wait, variant};
use crate::probe::cni::ByteOrderMark;
use crate::text::{sha256, shorten};

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_PLUGINS: usize = 64;

/// What libcni itself decodes of each plugin.
const NET_CONF: Struct = &[
    ("cniVersion", Shape::Text),
    ("name", Shape::Text),
    ("type", Shape::Text),
    ("capabilities", Shape::Map(&Shape::Bool)),
    ("ipam", Shape::Object(&[("type", Shape::Text)])),
    ("dns", DNS),
    ("prevResult", Shape::Map(&Shape::Any)),
];

pub struct ConfigFile {
    pub path: PathBuf,
    /// One byte past the limit shows that the file goes on.
    pub bytes: Vec<u8>,
}

#[derive(Clone)]
pub struct Plugin {
    pub file: Rc<ConfigFile>,
    pub conf: Json,
}

pub struct Network {
    pub file: Rc<ConfigFile>,
    pub name: Json,
    /// Empty if the file gives none.
    pub version: String,
    pub plugins: Vec<Plugin>,
}

impl ConfigFile {
    fn read(root: &Root, path: &Path) -> Result<Rc<Self>, Box<Fault>> {
        let mut bytes = Vec::new();
        let read =
            root.open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
        let Err(error) = read else { return Ok(Rc::new(Self { path: path.into(), bytes })) };
        let cause = match error.kind() {
            // A link's target may be among what was not copied or mounted.
            _ if is_absent(&error) && root.is_live() && root.sees(path) => "it is a link to nothing",
            _ if error.raw_os_error() == Some(Errno::ELOOP as i32) => "it is a loop of links",
            _ if is_fifo(root, path) => "it is a FIFO, which the runtime waits on for ever",
            io::ErrorKind::IsADirectory => "it is a link to a directory",
            io::ErrorKind::InvalidInput => "it is not a regular file",
            _ => return Err(unreadable(path, error).into()),
        };
        Err(invalid(path, cause).into())
    }

    fn json(&self) -> Result<Json, ParseError> {
        Json::parse(&self.bytes, self.bytes.len() <= MAX_FILE_BYTES)
    }

    pub fn fault(&self, flaw: &Flaw) -> Fault {
        let shown = excerpt::excerpt(&self.bytes, flaw.at);
        invalid(&self.path, &flaw.error)
            .field("line", shown.line)
            .field("column", shown.column)
            .evidence(format!("{}:{}:{}", self.path.display(), shown.line, shown.column), shown.text)
    }

    fn refusal(&self, error: ParseError) -> Box<Fault> {
        let ParseError::Invalid(flaw) = error else {
            return unreadable(&self.path, "the config is too large to judge").into();
        };
        let mut fault = self.fault(&flaw);
        if self.bytes.starts_with(BOM) && self.bytes.len() <= MAX_FILE_BYTES {
            fault = fault
                .variant(variant::cni_config_invalid::BYTE_ORDER_MARK)
                .target(ByteOrderMark { path: self.path.clone(), sha256: sha256(&self.bytes) });
        }
        fault.into()
    }
}

pub fn invalid(path: &Path, error: &str) -> Fault {
    Fault::new(INVALID)
        .field("path", path.display())
        .field("error", shorten(error, 300))
        .variant(variant::cni_config_invalid::SEEN_IN_FILE)
        .wait(Wait::Malformed)
}

pub fn is_fifo(root: &Root, path: &Path) -> bool {
    root.metadata(path).is_ok_and(|found| found.file_type().is_fifo())
}

/// The files that libcni takes for configs, in its order. An absent directory has none.
pub fn candidates(root: &Root, dir: &Path, extensions: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut names = match root.list(dir) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        names => names?,
    };
    let resolved = root.resolve(dir)?;
    names.retain(|name| {
        extensions.iter().any(|extension| name.as_encoded_bytes().ends_with(extension.as_bytes()))
            && !resolved.join(name).symlink_metadata().is_ok_and(|found| found.is_dir())
    });
    Ok(names.into_iter().map(|name| dir.join(name)).collect())
}

impl Plugin {
    fn parse(file: &Rc<ConfigFile>, mut conf: Json) -> Result<Self, Flaw> {
        shape::check(&conf, Shape::Object(NET_CONF), "a plugin's config")?;
        conf.remarshal();
        let error = match conf.exact("plugins") {
            Some(_) => "it is a plugin list, so its name must end in .conflist",
            None => "a plugin has no \"type\"",
        };
        conf.place("type").require(!conf.get("type").text().is_empty(), error)?;
        Ok(Self { file: file.clone(), conf })
    }

    pub fn kind(&self) -> &str {
        self.conf.get("type").text()
    }
}

impl Network {
    pub fn load(root: &Root, loader: &Loader, path: &Path) -> Result<Self, Box<Fault>> {
        let file = ConfigFile::read(root, path)?;
        let is_list = path.as_os_str().as_encoded_bytes().ends_with(b".conflist");
        let json = file.json().map_err(|error| file.refusal(error))?;
        let drop_ins = is_list && loader.reads_drop_ins() && !is_set(json.exact("loadOnlyInlinedPlugins"));
        let mut network = Self::parse(&file, &json, is_list, loader).map_err(|error| file.refusal(error))?;
        if drop_ins && is_valid_name(network.name.text()) {
            network.append_drop_ins(root)?;
        }
        if network.plugins.is_empty() {
            return Err(file.fault(&no_plugins(&json)).into());
        }
        if loader.names_network_after_file() && network.name.text().is_empty() {
            network.name.value = Value::Text(path.file_name().unwrap_or_default().to_string_lossy().into());
        }
        Ok(network)
    }

    pub fn parse(
        file: &Rc<ConfigFile>,
        json: &Json,
        is_list: bool,
        loader: &Loader,
    ) -> Result<Self, ParseError> {
        json.require(matches!(json.value, Value::Object(_)), "it is not a JSON object")?;
        if !is_list {
            let plugins = vec![Plugin::parse(file, json.clone())?];
            let name = Json { at: json.place("name").at, ..json.get("name").clone() };
            return Ok(Self {
                file: file.clone(),
                name,
                version: json.get("cniVersion").text().into(),
                plugins,
            });
        }
        let mut list = json.clone();
        list.remarshal();
        let name = list.exact("name").ok_or_else(|| absent(&list, "name"))?;
        name.require(name.as_text().is_some(), "\"name\" must be a string")?;
        let version = list_version(&list, loader)?;
        for key in loader.switches() {
            let Some(switch) = list.exact(key) else { continue };
            let spelled = ["true", "false"].iter().any(|word| switch.text().eq_ignore_ascii_case(word));
            let valid =
                matches!(switch.value, Value::Bool(_)) || (spelled && loader.libcni >= Version(1, 2, 0));
            switch.require(valid, format!("\"{key}\" must be true or false, without quotes"))?;
        }
        let plugins = match list.exact("plugins") {
            None if loader.reads_drop_ins() => &[],
            None => return Err(no_plugins(&list).into()),
            Some(plugins) => {
                plugins.require(!plugins.items().is_empty(), "\"plugins\" must be a list of one or more")?;
                plugins.items()
            }
        };
        if plugins.len() > MAX_PLUGINS {
            return Err(ParseError::TooLarge);
        }
        let plugins =
            plugins.iter().map(|conf| Plugin::parse(file, conf.clone())).collect::<Result<_, _>>()?;
        Ok(Self { file: file.clone(), name: name.clone(), version, plugins })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// Where libcni 1.3 looks for more of the chain.
    pub fn drop_in_dir(&self) -> PathBuf {
        self.path().with_file_name(self.name.text())
    }

    fn append_drop_ins(&mut self, root: &Root) -> Result<(), Box<Fault>> {
        let dir = self.drop_in_dir();
        if root.metadata(&dir).is_ok_and(|found| !found.is_dir()) {
            let error = format!("{} has the network's name, but is no directory", dir.display());
            return Err(self.file.fault(&self.name.flaw(error)).into());
        }
        for path in candidates(root, &dir, &[".conf"]).map_err(|error| unreadable(&dir, error))? {
            let file = ConfigFile::read(root, &path)?;
            if self.plugins.len() == MAX_PLUGINS || file.bytes.len() > MAX_FILE_BYTES / MAX_PLUGINS {
                return Err(file.refusal(ParseError::TooLarge));
            }
            let plugin = file.json().and_then(|json| Ok(Plugin::parse(&file, json)?));
            self.plugins.push(plugin.map_err(|error| file.refusal(error))?);
        }
        Ok(())
    }
}

pub fn is_valid_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn is_set(switch: Option<&Json>) -> bool {
    switch.is_some_and(|switch| switch.is_true() || switch.text().eq_ignore_ascii_case("true"))
}

/// A list's own keys, unlike a plugin's, must be in the right case.
fn absent(list: &Json, key: &str) -> Flaw {
    match list.get(key) {
        misspelled if misspelled.is_null() => list.flaw(format!("it has no \"{key}\"")),
        misspelled => misspelled.flaw(format!("the key \"{key}\" must be in lower case")),
    }
}

fn no_plugins(list: &Json) -> Flaw {
    match list.get("type").as_text() {
        Some(_) => list.flaw("it is a single plugin, so its name must end in .conf"),
        None => absent(list, "plugins"),
    }
}

fn list_version(list: &Json, loader: &Loader) -> Result<String, Flaw> {
    let single = list.exact("cniVersion");
    if let Some(version) = single {
        version.require(version.as_text().is_some(), "\"cniVersion\" must be a string")?;
    }
    let mut chosen = single.map_or("", Json::text);
    if let Some(offered) = list.exact("cniVersions").filter(|_| loader.libcni >= Version(1, 2, 0)) {
        offered.require(!offered.is_null(), "\"cniVersions\" must be a list")?;
        shape::check(offered, TEXTS, "\"cniVersions\"")?;
        for version in offered.items() {
            let numbers: Vec<_> = version.text().split('.').map(str::parse::<u32>).collect();
            let valid = numbers.len() <= 3 && numbers.iter().all(Result::is_ok);
            version.require(valid, "each entry of \"cniVersions\" must be a version")?;
        }
        let is_offered =
            |known: &&str| offered.items().iter().chain(single).any(|item| item.text() == *known);
        chosen = SPEC_VERSIONS.into_iter().rfind(is_offered).unwrap_or(chosen);
    }
    Ok(chosen.into())
}

/// Parses `bytes` as every kind of config and renders any fault, touching no file. For fuzzing.
pub fn parse_config(bytes: &[u8]) -> Vec<Fault> {
    let file = Rc::new(ConfigFile { path: "/etc/cni/net.d/10-net.conflist".into(), bytes: bytes.into() });
    let json = match file.json() {
        Ok(json) => json,
        Err(error) => return vec![*file.refusal(error)],
    };
    let loader = Loader::of(&crate::host::Layout::default());
    let errors = [true, false].map(|is_list| Network::parse(&file, &json, is_list, &loader).err());
    errors.into_iter().flatten().map(|error| *file.refusal(error)).collect()
}
