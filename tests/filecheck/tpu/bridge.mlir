// RUN: atoll opt --tf-tpu-bridge --split-input-file %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK: "tf._XlaRecvAtHost"
// CHECK-NEXT: "tf.Sin"
// CHECK: "tf_device.cluster_func"(%arg0) <{func = @main_device}>
// CHECK: func private @main_device
// CHECK: stablehlo.exponential
// CHECK-NEXT: "stablehlo.send"
// CHECK-NOT: "tf.
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "c", num_replicas = 1} : () -> ()
  %0 = "tf.Exp"(%x) {_tpu_replicate = "c"} : (tensor<f32>) -> tensor<f32>
  %1 = "tf.Sin"(%0) {_tpu_replicate = "c", _xla_outside_compilation = "0"} : (tensor<f32>) -> tensor<f32>
  %y = "tf.TPUReplicatedOutput"(%1) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

// The mark of a call holds for its ops.
// CHECK-LABEL: func @calls_outside
// CHECK: "tf_device.launch"
// CHECK: "tf.Cos"
// CHECK: func private @calls_outside_device
// CHECK: "stablehlo.replica_id"
// CHECK: "stablehlo.recv"
func.func @calls_outside() -> tensor<f32> {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "c", num_replicas = 2} : () -> ()
  %id = "tf.XlaReplicaId"() {_tpu_replicate = "c"} : () -> tensor<i32>
  %0 = "tf.Cast"(%id) {_tpu_replicate = "c"} : (tensor<i32>) -> tensor<f32>
  %1 = "tf.PartitionedCall"(%0) {f = @cos, _tpu_replicate = "c", _xla_outside_compilation = "0"} : (tensor<f32>) -> tensor<f32>
  %2 = "tf.Exp"(%1) {_tpu_replicate = "c"} : (tensor<f32>) -> tensor<f32>
  %y:2 = "tf.TPUReplicatedOutput"(%2) : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %y#1 : tensor<f32>
}
func.func private @cos(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf.Cos"(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
