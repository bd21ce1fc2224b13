"""What kernels of every job share: tables, trees and the processor."""
