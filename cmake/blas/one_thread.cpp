// Answers in place of OPENBLAS_NUM_THREADS. We tile products ourselves: how OpenBLAS splits one,
// and so how it rounds, would depend on the number of its threads.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int __wrap_openblas_num_threads_env() {
  return 1;
}
