//! What the page shows, as a file: the selection or a comparison, within the box that is zoomed in on.

use anyhow::{Context, Result, ensure};
use hyper::StatusCode;
use profiler_profiles::Profile;
use profiler_profiles::formats::html::Zoom;
use profiler_profiles::formats::{Format, Style};

use super::body::{Body, ProfileSum};
use super::reply::{Parameters, Refusal, Reply, attachment};
use crate::store::{Archive, Direction, Reservation, Selection};

pub(super) const MAX_DOWNLOAD_STACKS: usize = 400_000;

pub(super) struct Download {
    format: Format,
    direction: Direction,
    zoom: Zoom,
    /// What the base's values are multiplied by.
    base_scale: f64,
}

impl Download {
    pub fn new(parameters: &Parameters, direction: Direction) -> Result<Self, Refusal> {
        let name = parameters.first("format").unwrap_or("pprof");
        let format =
            [Format::Pprof, Format::Folded, Format::Svg].into_iter().find(|format| format.name() == name);
        let format = format.ok_or(Refusal::bad_request("format must be pprof, folded or svg"))?;
        let zoom =
            Zoom::parse(parameters.first("zoom").unwrap_or_default(), direction == Direction::BottomUp);
        let zoom = zoom.map_err(|error| Refusal::bad_request(error.to_string()))?;
        let base_scale = parameters.number::<f64>("base_scale")?.unwrap_or(1.0);
        if !base_scale.is_normal() {
            return Err(Refusal::bad_request("base_scale must be a number other than 0"));
        }
        Ok(Self { format, direction, zoom, base_scale })
    }

    pub fn answer(
        &self,
        archive: &Archive,
        selection: &Selection,
        base: Option<&Selection>,
    ) -> Result<Reply, Refusal> {
        let (mut profile, _memory) = self.sum(archive, selection)?;
        let mut _base_memory = None;
        if let Some(base) = base {
            let (base, memory) = self.sum(archive, base)?;
            _base_memory = Some(memory);
            profile = self.difference(base, profile)?;
        }
        self.zoom.apply(&mut profile);
        if profile.samples.is_empty() {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "the selection has no samples"));
        }
        let (mut style, mut body) = (Style::default(), Body::within(&archive.budget));
        style.flame_graph.reversed = self.direction == Direction::BottomUp;
        self.format.write_styled(&profile, &style, &mut body).context("cannot write the download")?;
        Ok(attachment(&format!("profile{}", self.format.endings()[0]), body))
    }

    fn sum(&self, archive: &Archive, selection: &Selection) -> Result<(Profile, Reservation), Refusal> {
        let mut sum = ProfileSum::new(archive.is_filtered(selection), &archive.budget);
        let outcome = archive.each_window(selection, |mut window| {
            if self.direction == Direction::BottomUp && window.shows_blamed() {
                window.cut_at_application();
            }
            sum.add(window)?;
            ensure!(
                sum.stacks() <= MAX_DOWNLOAD_STACKS,
                "that is too large to download; use `profiler merge`"
            );
            Ok(())
        });
        match outcome {
            Err(error) if sum.stacks() > MAX_DOWNLOAD_STACKS => Err(Refusal::bad_request(error.to_string())),
            outcome => Ok(outcome.and_then(|()| sum.finish())?),
        }
    }

    fn difference(&self, mut base: Profile, mut new: Profile) -> Result<Profile> {
        // A side without windows does not know what it measures.
        if base.samples.is_empty() {
            base.metadata = new.metadata.clone();
        } else if new.samples.is_empty() {
            new.metadata = base.metadata.clone();
        }
        base.scale(self.base_scale)?;
        let mut difference = Profile::difference(base, new)?;
        if self.base_scale != 1.0 {
            let note = format!("scaled: the base is {:.4} times what was measured", self.base_scale);
            difference.metadata.notes.other.push(note);
        }
        Ok(difference)
    }
}
