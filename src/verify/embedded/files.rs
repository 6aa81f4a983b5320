//! A model's files: pinned by hash, read from a folder, fetched from Hugging Face when they are not there.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use reqwest::StatusCode;
use reqwest::header::RANGE;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use super::decoder::Config;
use crate::verify::checker::Error;
use crate::verify::client::{self, Failure};

/// How long a download may stall, and the longest pause that it waits out.
const STALL: Duration = Duration::from_secs(300);
/// A download gives up after this many attempts in a row that bring nothing.
const ATTEMPTS: u32 = 4;
const BUFFER_BYTES: usize = 1 << 20;

/// One model, as `assets/model.json` pins it.
#[derive(Clone, Debug, Deserialize)]
pub struct Pin {
    repository: String,
    pub(super) revision: String,
    /// How many of its layers are used.
    pub(super) layers: usize,
    pub(super) config: Config,
    /// The safetensors file that holds those layers.
    weights: PinnedFile,
    tokenizer: PinnedFile,
}

#[derive(Clone, Debug, Deserialize)]
struct PinnedFile {
    name: String,
    bytes: u64,
    sha256: String,
}

impl Pin {
    /// The repository's name without its owner.
    pub fn name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }

    /// Wraps `cause` in an error that names this model.
    pub(super) fn failed(&self, cause: &anyhow::Error) -> Error {
        Error::Model { model: self.name().to_owned(), cause: format!("{cause:#}") }
    }
}

/// Where a model's files come from.
#[derive(Clone)]
pub struct Source {
    pub pin: Pin,
    /// The folder of models.
    pub models: PathBuf,
    pub may_fetch: bool,
}

/// Files that have their pinned hashes.
pub struct Files {
    pub tokenizer: PathBuf,
    pub weights: PathBuf,
}

impl Source {
    /// The model's files, once they are there.
    pub fn files(&self) -> Result<Files, Error> {
        let Pin { tokenizer, weights, .. } = &self.pin;
        let missing: u64 = [tokenizer, weights].iter().filter(|file| self.find(file).is_none()).map(|f| f.bytes).sum();
        let (model, size) = (self.pin.name().to_owned(), DecimalBytes(missing).to_string());
        if missing > 0 && !self.may_fetch {
            return Err(Error::Missing { model, size });
        }
        let get = |file| self.get(file).map_err(|cause| self.pin.failed(&cause));
        if missing > 0 && !is_offline() {
            eprintln!("Fetching the model {model} ({size}) into {}, once.", self.models.display());
        }
        Ok(Files { tokenizer: get(tokenizer)?, weights: get(weights)? })
    }

    fn own_path(&self, file: &PinnedFile) -> PathBuf {
        self.models.join(self.pin.name()).join(&file.name)
    }

    /// `file` in the folder of models, or else where Hugging Face's own clients have put it.
    fn find(&self, file: &PinnedFile) -> Option<PathBuf> {
        let cache = variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(hub_home()?.join("hub")));
        let repository = format!("models--{}", self.pin.repository.replace('/', "--"));
        let cached =
            cache.map(|cache| cache.join(repository).join("snapshots").join(&self.pin.revision).join(&file.name));
        [self.own_path(file)].into_iter().chain(cached).find(|path| path.exists())
    }

    fn get(&self, file: &PinnedFile) -> Result<PathBuf> {
        let Some(path) = self.find(file) else { return self.fetch(file) };
        let matches = self.has_hash(file, &path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(matches, "{} is not the pinned file; delete it to fetch it again", path.display());
        Ok(path)
    }

    /// Hashing gigabytes takes seconds, so a note beside the file spares that until its size or time changes.
    fn has_hash(&self, file: &PinnedFile, path: &Path) -> io::Result<bool> {
        let (mut input, note) = (File::open(path)?, self.own_path(file).with_added_extension("checked"));
        let metadata = input.metadata()?;
        let state = format!("{} {} {:?}\n", file.sha256, metadata.len(), metadata.modified()?);
        if fs::read_to_string(&note).is_ok_and(|noted| noted == state) {
            return Ok(true);
        }
        let mut hasher = Sha256::new();
        for_each_block(&mut input, |block| {
            hasher.update(block);
            Ok(())
        })?;
        let matches = hex::encode(hasher.finalize()) == file.sha256;
        if matches {
            // Ignore a failure: if the note cannot be written, the file is just hashed again next time.
            let _ = fs::create_dir_all(self.models.join(self.pin.name())).and_then(|()| fs::write(note, state));
        }
        Ok(matches)
    }

    fn fetch(&self, file: &PinnedFile) -> Result<PathBuf> {
        let (folder, path) = (self.models.join(self.pin.name()), self.own_path(file));
        ensure!(!is_offline(), "{} is missing, and HF_HUB_OFFLINE forbids fetching it", path.display());
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let partial = path.with_added_extension("part");
        let mut output = File::options().create(true).append(true).open(&partial)?;
        // Another process may be fetching the same file.
        output.lock()?;
        if !path.exists() {
            self.download(file, &mut output).with_context(|| format!("cannot fetch {}", path.display()))?;
            if !self.has_hash(file, &partial)? {
                output.set_len(0)?;
                bail!("what was fetched for {} does not have the pinned hash", path.display());
            }
            fs::rename(&partial, &path)?;
        }
        Ok(path)
    }

    /// Carries on from what `output` holds, which an earlier attempt or process may have left.
    fn download(&self, file: &PinnedFile, output: &mut File) -> Result<()> {
        let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
        let Pin { repository, revision, .. } = &self.pin;
        let url = format!("{}/{repository}/resolve/{revision}/{}", hub.trim_end_matches('/'), file.name);
        let url: Url = url.parse().context("HF_ENDPOINT is not a URL")?;
        let style = ProgressStyle::with_template("{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left")?;
        let (bar, mut furthest, mut fruitless) = (ProgressBar::new(file.bytes).with_style(style), 0, 0);
        while output.metadata()?.len() < file.bytes {
            let Err(failure) = attempt(&url, file, output, &bar) else { break };
            fruitless = if bar.position() > furthest { 1 } else { fruitless + 1 };
            furthest = furthest.max(bar.position());
            match failure.pause(fruitless) {
                Some(pause) if fruitless < ATTEMPTS && pause <= STALL => std::thread::sleep(pause),
                _ => bail!(failure.cause),
            }
        }
        bar.finish_and_clear();
        Ok(output.sync_all()?)
    }
}

fn attempt(url: &Url, file: &PinnedFile, output: &mut File, bar: &ProgressBar) -> Result<(), Failure> {
    let mut have = output.metadata().map_err(Failure::lasting)?.len();
    let mut request = client::builder(url).timeout(STALL).build().map_err(Failure::lasting)?.get(url.clone());
    if have > 0 {
        request = request.header(RANGE, format!("bytes={have}-"));
    }
    // The client drops the token when the hub redirects to another host.
    let response = client::send(request, token().as_deref())?;
    if response.status() != StatusCode::PARTIAL_CONTENT {
        output.set_len(0).map_err(Failure::lasting)?;
        have = 0;
    }
    bar.set_position(have);
    let copied = for_each_block(&mut response.take(file.bytes - have), |block| {
        output.write_all(block)?;
        let tenths = || bar.position() * 10 / file.bytes;
        let before = tenths();
        bar.inc(block.len() as u64);
        // The progress bar is not drawn off a terminal, so print a line for each tenth instead.
        if tenths() > before && !io::stderr().is_terminal() {
            eprintln!("{}: {} of {}", file.name, DecimalBytes(bar.position()), DecimalBytes(file.bytes));
        }
        Ok(())
    });
    copied.map_err(Failure::passing)
}

fn for_each_block(input: &mut impl Read, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(()),
            count => take(buffer.get(..count).unwrap_or_default())?,
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

/// The folder of Hugging Face's own clients.
fn hub_home() -> Option<PathBuf> {
    let cache = || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("HF_HOME").map(PathBuf::from).or_else(|| Some(cache()?.join("huggingface")))
}

/// `HF_TOKEN`, or what `hf auth login` has saved.
fn token() -> Option<String> {
    let saved = || Some(fs::read_to_string(hub_home()?.join("token")).ok()?.trim().to_owned());
    variable("HF_TOKEN").or_else(saved).filter(|token| !token.is_empty())
}
