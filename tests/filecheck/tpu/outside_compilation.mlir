// RUN: atoll opt --tf-extract-outside-compilation --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK: "tf_device.launch"() <{device = "/device:CPU:0"}>
// CHECK: %[[GOT:.*]] = "tf._XlaRecvAtHost"{{.*}}"host_compute_channel_0_args"
// CHECK-NEXT: %[[SIN:.*]] = "tf.Sin"(%[[GOT]])
// CHECK-NEXT: "tf._XlaSendFromHost"(%[[SIN]],{{.*}}"host_compute_channel_0_retvals"
// CHECK: %[[EXP:.*]] = "tf.Exp"
// CHECK-NEXT: %[[BACK:.*]] = "tf._XlaHostComputeMlir"(%[[EXP]])
// CHECK-NEXT: "tf.Neg"(%[[BACK]])
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf_device.cluster"() ({
    %0 = "tf.Exp"(%x) : (tensor<f32>) -> tensor<f32>
    %1 = "tf.Sin"(%0) {_xla_outside_compilation = "0"} : (tensor<f32>) -> tensor<f32>
    %2 = "tf.Neg"(%1) : (tensor<f32>) -> tensor<f32>
    tf_device.return %2 : tensor<f32>
  }) : () -> tensor<f32>
  return %y : tensor<f32>
}

// -----

// An open shape comes with the host's ops, from which a compiler can tell it.
// CHECK-LABEL: func @open_shape
// CHECK: "tf._XlaHostComputeMlir"(%arg0) <{host_mlir_module = "{{.*}}@host_func{{.*}}tf.Where{{.*}}tf.Neg
// CHECK-NOT: _XlaHostComputeMlir
func.func @open_shape(%x: tensor<8xi1>) -> tensor<i32> {
  %y = "tf_device.cluster"() ({
    %0 = "tf.Where"(%x) {_xla_outside_compilation = "0"} : (tensor<8xi1>) -> tensor<?x1xi64>
    %1 = "tf.Neg"(%0) {_xla_outside_compilation = "0"} : (tensor<?x1xi64>) -> tensor<?x1xi64>
    %2 = "tf.Size"(%1) : (tensor<?x1xi64>) -> tensor<i32>
    tf_device.return %2 : tensor<i32>
  }) : () -> tensor<i32>
  return %y : tensor<i32>
}

// -----

func.func @string_for_the_device(%x: tensor<f32>) {
  "tf_device.cluster"() ({
    %0 = "tf.AsString"(%x) {_xla_outside_compilation = "0"} : (tensor<f32>) -> tensor<!tf_type.string>
    // expected-error@+1 {{takes a string from the host}}
    "tf.PrintV2"(%0) : (tensor<!tf_type.string>) -> ()
    tf_device.return
  }) : () -> ()
  return
}
