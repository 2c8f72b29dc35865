//! Regions in huge pages, which a driver may map in larger units than other memory.

mod transfers;
