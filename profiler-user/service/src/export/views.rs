//! A window with waits, memory or another event, as the profiles that each server knows.
//!
//! Its CPU time goes exactly as it would without them, so turning `--wall` or `--memory` on changes no existing series.

use profiler_profiles::waits::WAKER_LABEL;
use profiler_profiles::{Profile, ValueType};

/// The form in which a server takes time off the CPU.
#[derive(Clone, Copy)]
pub enum WaitForm {
    /// `off_cpu`, without a period. Pyroscope takes it from OTLP only in that form.
    Otlp,
    /// `wall`, which includes CPU time.
    Pyroscope,
    /// `wallclock`, which is time off the CPU alone. Parca's page has a preset for it.
    Parca,
}

pub fn views(mut window: Profile, form: WaitForm) -> Vec<Profile> {
    if let Some(column) = event_column(&window) {
        return vec![event_view(window, column)];
    }
    let memory = [ValueType::alloc_space(), ValueType::inuse_space()];
    let mut of_memory = Vec::new();
    if let [Some(allocated), Some(in_use)] =
        memory.each_ref().map(|kind| window.metadata.column_named(&kind.name))
    {
        of_memory.extend([allocated, in_use].map(|column| memory_view(window.clone(), column, form)));
        window.remove_columns(|kind| memory.contains(kind));
    }
    let mut views = time_views(window, form);
    views.append(&mut of_memory);
    views
}

/// The column of the event that has taken the CPU clock's place, if one has.
fn event_column(window: &Profile) -> Option<usize> {
    let period_type = window.metadata.period_type.as_ref();
    let event = period_type.filter(|kind| kind.unit == "count" && !kind.is_samples())?;
    window.metadata.column_named(&event.name)
}

/// The samples' weights vary, so their number would mislead.
fn event_view(mut window: Profile, column: usize) -> Profile {
    window.keep_column(column);
    // Parca and Pyroscope refuse a dash, as in `page-faults`.
    let event = ValueType::new(&window.metadata.sample_types[0].name.replace('-', "_"), "count");
    (window.metadata.sample_types, window.metadata.period_type) = (vec![event.clone()], Some(event));
    window
}

/// It has the period type of Go's heap profiles, which the servers' pages know.
fn memory_view(mut window: Profile, column: usize, form: WaitForm) -> Profile {
    window.keep_column(column);
    let metadata = &mut window.metadata;
    (metadata.period_type, metadata.period) = (Some(ValueType::new("space", "bytes")), 1);
    // Parca sums the profiles that have a duration, and takes the others for levels.
    if matches!(form, WaitForm::Parca) && metadata.sample_types[0].is_level() {
        metadata.start_ns += std::mem::take(&mut metadata.duration_ns);
    }
    window
}

fn time_views(window: Profile, form: WaitForm) -> Vec<Profile> {
    let columns = [ValueType::cpu(), ValueType::off_cpu(), ValueType::wall()];
    let [Some(cpu), Some(off_cpu), Some(wall)] = columns.map(|kind| window.metadata.column_named(&kind.name))
    else {
        return vec![window];
    };
    let (mut running, mut waiting) = (window.clone(), window);
    running.keep_column(cpu);
    running.weigh_by_time();
    waiting.relabel(&[], &[WAKER_LABEL.into()]);
    waiting.keep_column(if matches!(form, WaitForm::Pyroscope) { wall } else { off_cpu });
    let metadata = &mut waiting.metadata;
    match form {
        WaitForm::Otlp => (metadata.period_type, metadata.period) = (None, 0),
        WaitForm::Pyroscope => {}
        WaitForm::Parca => {
            metadata.sample_types = vec![ValueType::new("wallclock", "nanoseconds")];
            (metadata.period_type, metadata.period) = (Some(ValueType::samples()), 1);
        }
    }
    vec![running, waiting]
}

#[cfg(test)]
mod tests {
    use profiler_profiles::examples::{PERIOD, recording};

    use super::*;
    use crate::export::Protocol;
    use crate::export::otlp::OtlpOptions;

    fn window() -> Profile {
        let mut window = recording(&[("app", "main;work", 3), ("app", "main;[sleeping]", 0)]);
        window.metadata.sample_types.push(ValueType::off_cpu());
        window.samples.iter_mut().zip([0, 5 * PERIOD]).for_each(|(sample, time)| sample.values.push(time));
        window.add_wall_time();
        window
    }

    #[test]
    fn cpu_time_goes_as_ever_and_waits_under_each_servers_name() {
        let forms = [
            (WaitForm::Otlp, "off_cpu/nanoseconds", None, 5),
            (WaitForm::Pyroscope, "wall/nanoseconds", Some(ValueType::wall()), 8),
            (WaitForm::Parca, "wallclock/nanoseconds", Some(ValueType::samples()), 5),
        ];
        for (form, name, period_type, periods) in forms {
            let [running, waiting] = views(window(), form).try_into().unwrap();
            assert_eq!(
                (&running.metadata, running.totals()),
                (&recording(&[]).metadata, vec![3, 3 * PERIOD])
            );
            assert_eq!((&*waiting.metadata.type_names(), waiting.total()), (name, periods * PERIOD));
            assert_eq!(waiting.metadata.period_type, period_type);
        }
    }

    #[test]
    fn memory_goes_apart_and_parca_gets_its_level_without_a_duration() {
        let plain = recording(&[("app", "main;work", 3)]);
        let mut window = recording(&[("app", "main;work", 3), ("app", "main;leak", 0)]);
        window.metadata.sample_types.extend([ValueType::alloc_space(), ValueType::inuse_space()]);
        window
            .samples
            .iter_mut()
            .zip([[0, 0], [70, 50]])
            .for_each(|(sample, bytes)| sample.values.extend(bytes));
        let [running, allocated, in_use] = views(window, WaitForm::Parca).try_into().unwrap();
        assert_eq!((&running.metadata, running.totals()), (&plain.metadata, plain.totals()));
        assert_eq!(
            (allocated.totals(), allocated.metadata.duration_ns),
            (vec![70], plain.metadata.duration_ns)
        );
        assert_eq!((in_use.totals(), in_use.metadata.duration_ns), (vec![50], 0));
    }

    #[test]
    fn a_later_run_goes_on_after_the_rows_of_either_profile() {
        let protocol = Protocol::Otlp(OtlpOptions::default());
        let rows = |done| protocol.split(window(), done).flat_map(|part| part.rows).collect::<Vec<_>>();
        assert_eq!([rows(0), rows(1), rows(2)], [vec![0, 1], vec![1], vec![]]);
    }
}
