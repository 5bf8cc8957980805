//! One record of a message that has been received.

use crate::{Data, DataError, Name, Record, RecordType, compress, reader::Reader};

/// A record as it stands in a message. In an update it may have any class, and no data.
pub struct Entry<'a> {
    pub name: Name,
    pub record_type: RecordType,
    pub class: u16,
    pub ttl: u32,
    pub(crate) data: Reader<'a>,
}

impl Entry<'_> {
    pub fn has_data(&self) -> bool {
        !self.data.rest().is_empty()
    }

    /// The record, if it is one that we can serve.
    pub fn to_record(&self) -> Result<Record, DataError> {
        let data = Data::from_wire(self.record_type, &self.expand()?)?;
        Ok(self.with(data))
    }

    /// The record for passing on: of any type, and with its data as it came, letter case included.
    pub fn to_opaque(&self) -> Result<Record, DataError> {
        Ok(self.with(Data::Other(self.record_type.into(), self.expand()?.into())))
    }

    fn expand(&self) -> Result<Vec<u8>, DataError> {
        let data = compress::expand(self.record_type, self.data.clone());
        data.ok_or(DataError::Malformed(self.record_type))
    }

    fn with(&self, data: Data) -> Record {
        // A TTL with its top bit set counts as zero (RFC 2181 section 8).
        let ttl = if self.ttl >> 31 == 0 { self.ttl } else { 0 };
        let name = self.name.clone();
        Record { name, ttl, data }
    }
}

impl<'a> Reader<'a> {
    pub fn entry(&mut self) -> Option<Entry<'a>> {
        let (name, fields) = (self.lower_name()?, self.fields()?);
        Some(Entry {
            name,
            record_type: fields.record_type,
            class: fields.class,
            ttl: fields.ttl,
            data: fields.data,
        })
    }
}
