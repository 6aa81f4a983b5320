//! A model's files: pinned by hash, read from a folder, fetched from Hugging Face when they are not there.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use reqwest::StatusCode;
use reqwest::header::RANGE;
use serde::Deserialize;

use crate::permit::sha256_hex;
use crate::verify::client;

/// How long a download may stall.
const STALL: Duration = Duration::from_secs(300);

/// One model, as `assets/models.json` pins it.
#[derive(Clone, Debug, Deserialize)]
pub struct Pin {
    /// Its name on Hugging Face.
    pub repository: String,
    /// The commit.
    pub revision: String,
    /// The token that opens a sequence.
    pub start: i32,
    /// The token that closes each part of one.
    pub end: i32,
    /// Its safetensors file.
    pub weights: PinnedFile,
    /// Its tokenizer.
    pub tokenizer: PinnedFile,
}

/// One file of a model.
#[derive(Clone, Debug, Deserialize)]
pub struct PinnedFile {
    name: String,
    bytes: u64,
    sha256: String,
}

impl Pin {
    /// The repository's name without its owner.
    pub fn name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }

    /// The content of `file`, which is kept under `models`.
    pub fn read(&self, file: &PinnedFile, models: &Path) -> Result<Vec<u8>> {
        let path = self.fetch(file, models)?;
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            sha256_hex(&bytes) == file.sha256,
            "{} is not the pinned file; delete it to fetch it again",
            path.display()
        );
        Ok(bytes)
    }

    /// Where `file` is, once it is there.
    pub fn fetch(&self, file: &PinnedFile, models: &Path) -> Result<PathBuf> {
        let folder = models.join(self.name());
        let path = folder.join(&file.name);
        if path.exists() {
            return Ok(path);
        }
        if std::env::var("HF_HUB_OFFLINE").is_ok_and(|value| !["", "0", "false"].contains(&value.as_str())) {
            bail!("{} is missing, and HF_HUB_OFFLINE forbids fetching it", path.display());
        }
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let partial = path.with_added_extension("part");
        let mut output = File::options().create(true).append(true).open(&partial)?;
        // Another process may be fetching the same file.
        output.lock()?;
        if !path.exists() {
            self.download(file, &mut output).with_context(|| format!("cannot fetch {}", path.display()))?;
            if sha256_hex(&fs::read(&partial)?) != file.sha256 {
                output.set_len(0)?;
                bail!("what was fetched for {} does not have the pinned hash", path.display());
            }
            fs::rename(&partial, &path)?;
        }
        Ok(path)
    }

    /// Carries on from what `output` holds, since a short-lived process may not see the end.
    fn download(&self, file: &PinnedFile, output: &mut File) -> Result<()> {
        let mut have = output.metadata()?.len();
        if have >= file.bytes {
            return Ok(());
        }
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
        let url = format!("{}/{}/resolve/{}/{}", hub.trim_end_matches('/'), self.repository, self.revision, file.name);
        eprintln!("Fetching {} of {} ({}), once.", file.name, self.repository, DecimalBytes(file.bytes));
        let mut request = client::builder().timeout(STALL).build()?.get(url);
        if have > 0 {
            request = request.header(RANGE, format!("bytes={have}-"));
        }
        let response = request.send()?.error_for_status()?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            output.set_len(0)?;
            have = 0;
        }
        let style = ProgressStyle::with_template("{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left")?;
        let bar = ProgressBar::new(file.bytes).with_style(style).with_position(have);
        io::copy(&mut bar.wrap_read(response.take(file.bytes - have)), output)?;
        bar.finish_and_clear();
        Ok(output.sync_all()?)
    }
}
