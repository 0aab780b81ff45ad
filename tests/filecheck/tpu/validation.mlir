// RUN: atoll opt --tf-tpu-validate-inputs --split-input-file --verify-diagnostics %s

func.func @main(%x: tensor<f32>) {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "c", num_replicas = 1} : () -> ()
  %0 = "tf.Exp"(%x) {_tpu_replicate = "c"} : (tensor<f32>) -> tensor<f32>
  // expected-warning@+1 {{is in no cluster, but uses a value of one directly}}
  %1 = "tf.Neg"(%0) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @all_faults_at_once(%x: tensor<f32>) {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "c", num_replicas = 3} : () -> ()
  // expected-error@+1 {{has 2 values for 3 replicas}}
  %in = "tf.TPUReplicatedInput"(%x, %x) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %0 = "tf.Exp"(%in) {_tpu_replicate = "c"} : (tensor<f32>) -> tensor<f32>
  // expected-error@+1 {{uses a value of 'c' directly}}
  %1 = "tf.Exp"(%0) {_tpu_replicate = "d"} : (tensor<f32>) -> tensor<f32>
  // expected-error@+1 {{is placed on core 5, but a replica has 1}}
  %2 = "tf.Exp"(%0) {_tpu_replicate = "c", _XlaSharding = "\08\01\22\01\05"} : (tensor<f32>) -> tensor<f32>
  // expected-error@+1 {{that is no OpSharding}}
  %3 = "tf.Exp"(%0) {_tpu_replicate = "c", _XlaSharding = "\08"} : (tensor<f32>) -> tensor<f32>
  // expected-error@+1 {{but for no cluster}}
  %4 = "tf.Exp"(%x) {_xla_compile_device_type = "TPU"} : (tensor<f32>) -> tensor<f32>
  return
}
