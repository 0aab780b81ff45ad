// RUN: atoll opt --tf-tpu-to-single-device --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-NEXT: %[[Y:.*]] = "tf.Tanh"(%arg0) : (
// CHECK-NEXT: return %[[Y]]
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "c", num_replicas = 1} : () -> ()
  %in = "tf.TPUReplicatedInput"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %y = "tf.Tanh"(%in) {_tpu_replicate = "c", _xla_outside_compilation = "0"} : (tensor<4xf32>) -> tensor<4xf32>
  %out = "tf.TPUReplicatedOutput"(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %out : tensor<4xf32>
}

// -----

// CHECK-LABEL: func @each_replica_knows_its_number
// CHECK: dense<0>
// CHECK: %[[A:.*]] = "tf.AddV2"(%arg0,
// CHECK: dense<1>
// CHECK: %[[B:.*]] = "tf.AddV2"(%arg1,
// CHECK: return %[[A]], %[[B]]
func.func @each_replica_knows_its_number(%a: tensor<i32>, %b: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %r:2 = tf_device.replicate([%a, %b] as %x: tensor<i32>) {n = 2 : i32} {
    %id = "tf.XlaReplicaId"() : () -> tensor<i32>
    %y = "tf.AddV2"(%x, %id) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    tf_device.return %y : tensor<i32>
  }
  return %r#0, %r#1 : tensor<i32>, tensor<i32>
}

// -----

// CHECK-LABEL: func @shards
// CHECK: %[[WHOLE:.*]] = "tf.ConcatV2"(%arg0, %arg1,
// CHECK: "tf.Split"(%{{.*}}, %[[WHOLE]])
func.func @shards(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %whole = "tf.TPUPartitionedInputV2"(%a, %b) {partition_dims = [2, 1]} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  %parts:2 = "tf.TPUPartitionedOutput"(%whole) {partition_dim = 0} : (tensor<4x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>)
  return %parts#1 : tensor<2x3xf32>
}

// -----

func.func @padded() {
  // expected-error@+1 {{without `maximum_shapes`}}
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "c", num_replicas = 1, padding_map = ["\18\01"]} : () -> ()
  return
}

// -----

func.func @split_already(%x: tensor<f32>) {
  // expected-error@+1 {{talks to a host program}}
  "tf.XlaSendToHost"(%x) {key = "k"} : (tensor<f32>) -> ()
  return
}

// -----

func.func @for_each_shard(%x: tensor<4xf32>) -> tensor<4xf32> {
  %split = "tf.XlaSharding"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  // expected-error@+1 {{runs once for each shard}}
  %y = "tf.Softmax"(%split) {_xla_map_outside_compilation = true} : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
