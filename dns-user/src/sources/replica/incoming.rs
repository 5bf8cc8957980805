//! Builds a zone from the records of an AXFR or IXFR reply, as they arrive. No I/O.

use anyhow::{Context, Result, bail, ensure};
use dns_names::{inventory::outside, serial::is_newer};
use dns_wire::{Data, Name, Record};

use super::copy::{Size, ZoneCopy};

/// An IXFR reply that does not apply to our copy. An AXFR mends that.
#[derive(Debug, thiserror::Error)]
#[error("the changes do not fit our copy")]
pub struct Diverged;

pub struct Incoming {
    apex: Name,
    /// The size of the source's other zones.
    others: Size,
    /// The copy that an IXFR was asked for.
    base: Option<ZoneCopy>,
    /// A serial to stop at, should the changes pass through it, and the zone as it was then.
    wanted: Option<u32>,
    at_wanted: Option<ZoneCopy>,
    /// The serial that the reply begins and ends with.
    newest: u32,
    stage: Stage,
}

enum Stage {
    Start,
    /// The next record shows whether the whole zone follows, or changes.
    Opened(ZoneCopy),
    Whole(ZoneCopy),
    Removing(ZoneCopy),
    Adding(ZoneCopy),
    Complete(ZoneCopy),
}

impl Incoming {
    pub fn new(apex: &Name, base: Option<&ZoneCopy>, wanted: Option<u32>, others: Size) -> Self {
        Self {
            apex: apex.clone(),
            others,
            base: base.cloned(),
            wanted,
            at_wanted: None,
            newest: 0,
            stage: Stage::Start,
        }
    }

    pub fn push(&mut self, record: Record) -> Result<()> {
        let name = &record.name;
        let belongs = name.is_within(&self.apex) || self.apex == *outside::APEX;
        ensure!(belongs, "{name} is outside the zone");
        let stage = std::mem::replace(&mut self.stage, Stage::Start);
        self.stage = match record.data {
            Data::Soa(soa) => {
                ensure!(*name == self.apex, "{name} has an SOA record of its own");
                self.after_soa(stage, ZoneCopy::new(record.name, record.ttl, soa))?
            }
            _ => self.after_record(stage, record)?,
        };
        Ok(())
    }

    /// The zone, once its last record has come.
    pub fn finish(&mut self) -> Option<ZoneCopy> {
        match &self.stage {
            Stage::Complete(zone) => Some(self.at_wanted.take().unwrap_or_else(|| zone.clone())),
            _ => None,
        }
    }

    /// `marker` is the SOA record, as a zone with nothing else in it.
    fn after_soa(&mut self, stage: Stage, marker: ZoneCopy) -> Result<Stage> {
        let serial = marker.serial();
        Ok(match stage {
            Stage::Start => {
                self.newest = serial;
                let held = self.base.as_ref().map(ZoneCopy::serial);
                // We ask only for what is newer, so this primary has gone back since.
                ensure!(held.is_none_or(|held| is_newer(serial, held)), Diverged);
                Stage::Opened(marker)
            }
            Stage::Opened(zone) | Stage::Whole(zone) if serial == self.newest => {
                Stage::Complete(zone)
            }
            Stage::Opened(_) => {
                let base = self.base.take().filter(|base| base.serial() == serial);
                Stage::Removing(base.context(Diverged)?)
            }
            Stage::Whole(_) => bail!("the serial changed during the transfer"),
            Stage::Removing(mut zone) => {
                (zone.soa, zone.soa_ttl) = (marker.soa, marker.soa_ttl);
                Stage::Adding(zone)
            }
            Stage::Adding(zone) if serial != zone.serial() => bail!(Diverged),
            Stage::Adding(zone) if serial == self.newest => Stage::Complete(zone),
            Stage::Adding(zone) => {
                if self.wanted == Some(serial) {
                    self.at_wanted = Some(zone.clone());
                }
                Stage::Removing(zone)
            }
            Stage::Complete(_) => bail!("records follow the closing SOA"),
        })
    }

    fn after_record(&self, stage: Stage, record: Record) -> Result<Stage> {
        let with = |mut zone: ZoneCopy, record| {
            zone.add(record)?;
            (zone.size + self.others).check().map(|()| zone)
        };
        Ok(match stage {
            Stage::Start => bail!("the transfer does not begin with an SOA record"),
            Stage::Opened(zone) | Stage::Whole(zone) => Stage::Whole(with(zone, record)?),
            Stage::Adding(zone) => Stage::Adding(with(zone, record)?),
            Stage::Removing(mut zone) => {
                ensure!(zone.remove(&record), Diverged);
                Stage::Removing(zone)
            }
            Stage::Complete(_) => bail!("records follow the closing SOA"),
        })
    }
}

#[cfg(test)]
mod tests {
    use dns_names::{catalog::History, formats::record::parse_line};

    use super::*;
    use crate::sources::replica::copy::Copies;

    /// From words such as `7` for an SOA and `a=1` for `a A 10.0.0.1`.
    fn receive(base: Option<&ZoneCopy>, wanted: Option<u32>, words: &str) -> Result<ZoneCopy> {
        let apex = "hpc.cluster".parse().unwrap();
        let mut incoming = Incoming::new(&apex, base, wanted, Size::default());
        for word in words.split(' ') {
            let line = match word.split_once('=') {
                Some((name, host)) => format!("{name} A 10.0.0.{host}"),
                None => format!("@ SOA ns1 admin {word} 1 1 1 1"),
            };
            let (name, _, data) = parse_line(&line, &apex).unwrap();
            incoming.push(Record { name, ttl: 5, data })?;
        }
        incoming.finish().context("incomplete")
    }

    fn words(zone: &ZoneCopy) -> String {
        let mut records: Vec<_> = zone.records().collect();
        records.sort_by(|a, b| a.name.cmp(&b.name));
        let word = |record: &Record| {
            let name = record.name.short(&zone.apex).unwrap();
            format!(" {name}={}", record.data.to_wire()[3])
        };
        zone.serial().to_string() + &records.iter().map(word).collect::<String>()
    }

    fn base() -> ZoneCopy {
        receive(None, None, "1 a=2 a=1 b=3 1").unwrap()
    }

    #[test]
    fn changes_apply_in_turn_and_leave_the_base_alone() {
        let (base, changes) = (base(), "3 1 b=3 2 c=4 2 c=4 3 c=5 3");
        let after = |wanted| words(&receive(Some(&base), wanted, changes).unwrap());
        assert_eq!(after(None), "3 a=2 a=1 c=5");
        assert_eq!(after(Some(2)), "2 a=2 a=1 c=4");
        assert_eq!(words(&base), "1 a=2 a=1 b=3");
    }

    #[test]
    fn a_whole_zone_may_answer_an_ixfr() {
        let zone = receive(Some(&base()), None, "2 z=9 2").unwrap();
        assert_eq!(words(&zone), "2 z=9");
    }

    #[test]
    fn changes_to_some_other_copy_call_for_an_axfr() {
        for changes in ["2 1 z=9 2 2", "3 2 3 3", "4 1 2 3 4 4", "1", "4294967295"] {
            let error = receive(Some(&base()), None, changes).err().unwrap();
            assert!(error.is::<Diverged>(), "{changes}: {error}");
        }
    }

    #[test]
    fn a_faulty_transfer_gives_no_zone() {
        for (records, problem) in [
            ("a=1 1", "does not begin"),
            ("1 a=1", "incomplete"),
            ("1 a=1 2", "serial changed"),
            ("1 a=1 1 b=2", "follow the closing"),
            ("1 bank.example.=1 1", "bank.example is outside"),
        ] {
            let error = receive(None, None, records).err().unwrap();
            assert!(error.to_string().contains(problem), "{records}: {error}");
        }
    }

    #[test]
    fn a_stored_reading_gives_the_copy_back() {
        let copies = Copies {
            origin: "[fd00::1]:53".parse().ok(),
            zones: [(base().apex, base())].into(),
            history: Some(History::SHARED),
            catalog: None,
        };
        let restored = Copies::from_reading(&copies.to_reading()).unwrap();
        assert_eq!(restored.origin, copies.origin);
        assert_eq!(restored.history, copies.history);
        assert_eq!(restored.zones[&base().apex].digest, base().digest);
        assert_eq!(words(&restored.zones[&base().apex]), words(&base()));
    }
}
