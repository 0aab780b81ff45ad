// RUN: atoll opt --tf-mark-ops-for-outside-compilation --split-input-file %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK: "tf.Tanh"(%arg0) : (
// CHECK: "tf.AsString"({{.*}}) {_xla_outside_compilation = "auto"}
// CHECK: "tf.MyOwnOp"({{.*}}) {_xla_outside_compilation = "auto"}
func.func @main(%x: tensor<f32>) {
  "tf_device.cluster"() ({
    %y = "tf.Tanh"(%x) : (tensor<f32>) -> tensor<f32>
    %text = "tf.AsString"(%y) : (tensor<f32>) -> tensor<!tf_type.string>
    "tf.MyOwnOp"(%y) : (tensor<f32>) -> ()
    tf_device.return
  }) {allow_soft_placement = true} : () -> ()
  return
}

// -----

// CHECK-LABEL: func @strict
// CHECK-NOT: _xla_outside_compilation
func.func @strict(%x: tensor<f32>) {
  "tf_device.cluster"() ({
    "tf.MyOwnOp"(%x) : (tensor<f32>) -> ()
    tf_device.return
  }) : () -> ()
  return
}
