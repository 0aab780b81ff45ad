// RUN: atoll opt --canonicalize %s | FileCheck %s

// CHECK-LABEL: func @one_island_and_idle_nodes
// CHECK-NEXT: %[[SIN:.*]] = "tf.Sin"(%arg0)
// CHECK-NEXT: return %[[SIN]]
func.func @one_island_and_idle_nodes(%x: tensor<f32>) -> tensor<f32> {
  %y = tf_executor.graph {
    %start = tf_executor.ControlTrigger {}
    %same, %c0 = tf_executor.island {
      tf_executor.yield %x : tensor<f32>
    }
    %sin, %c1 = tf_executor.island(%start) wraps "tf.Sin"(%same) : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch %sin : tensor<f32>
  }
  return %y : tensor<f32>
}
