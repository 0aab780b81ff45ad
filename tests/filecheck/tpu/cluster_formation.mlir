// RUN: atoll opt --tf-tpu-cluster-formation --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-NEXT: %[[R:.*]]:2 = tf_device.replicate([%arg0, %arg1] as %[[X:.*]]: tensor<f32>) {n = 2 : i32}
// CHECK-NEXT: "tf_device.cluster"
// CHECK-NEXT: "tf.Tanh"(%[[X]]) : (
// CHECK: return %[[R]]#1
func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "c", num_replicas = 2} : () -> ()
  %x = "tf.TPUReplicatedInput"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %y = "tf.Tanh"(%x) {_tpu_replicate = "c"} : (tensor<f32>) -> tensor<f32>
  %out:2 = "tf.TPUReplicatedOutput"(%y) : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %out#1 : tensor<f32>
}

// -----

// A host op in the midst of the cluster's moves ahead of it, unless it needs one of them or sees its write.
// CHECK-LABEL: func @host_ops_make_room
// CHECK-NEXT: "tf.Neg"
// CHECK-NEXT: "tf_device.cluster"
// CHECK-NEXT: "tf.AssignVariableOp"
// CHECK-NEXT: "tf.Exp"
// CHECK: "tf.ReadVariableOp"
func.func @host_ops_make_room(%v: tensor<!tf_type.resource>, %x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "c", num_replicas = 1} : () -> ()
  "tf.AssignVariableOp"(%v, %x) {_tpu_replicate = "c"} : (tensor<!tf_type.resource>, tensor<f32>) -> ()
  %read = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource>) -> tensor<f32>
  %neg = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  %y = "tf.Exp"(%neg) {_tpu_replicate = "c"} : (tensor<f32>) -> tensor<f32>
  return %read, %y : tensor<f32>, tensor<f32>
}

// -----

func.func @leaves_and_comes_back(%x: tensor<f32>) {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "c", num_replicas = 1} : () -> ()
  %y = "tf.Exp"(%x) {_tpu_replicate = "c"} : (tensor<f32>) -> tensor<f32>
  // expected-error@+1 {{both needs it and is needed by it}}
  %out = "tf.TPUReplicatedOutput"(%y) : (tensor<f32>) -> tensor<f32>
  %z = "tf.Exp"(%out) {_tpu_replicate = "c"} : (tensor<f32>) -> tensor<f32>
  return
}
