//! Disposable QEMU machines with SoftRoCE.
