// RUN: atoll opt --tf-device-cluster-outlining %s | FileCheck %s

// CHECK: "tf_device.cluster_func"(%arg0) <{func = @main_device}>
// CHECK: func private @main_device(%arg0: tensor<f32>)
// CHECK-NEXT: "tf.Const"
// CHECK-NEXT: "tf.Mul"
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %two = "tf.Const"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %y = "tf_device.cluster"() ({
    %0 = "tf.Mul"(%x, %two) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    tf_device.return %0 : tensor<f32>
  }) : () -> tensor<f32>
  return %y : tensor<f32>
}
